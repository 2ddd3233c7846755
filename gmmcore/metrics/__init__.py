"""Scores for clusterings, under the names of `sklearn.metrics`."""

from gmmcore.metrics.agreement import adjusted_rand_score, normalized_mutual_info_score
from gmmcore.metrics.dispersion import calinski_harabasz_score, davies_bouldin_score
from gmmcore.metrics.memberships import partition_coefficient, partition_entropy, xie_beni_index
from gmmcore.metrics.separation import dunn_index, silhouette_samples, silhouette_score

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "dunn_index",
    "normalized_mutual_info_score",
    "partition_coefficient",
    "partition_entropy",
    "silhouette_samples",
    "silhouette_score",
    "xie_beni_index",
]
