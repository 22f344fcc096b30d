"""`embed` on a cluster's index: the same job as on a folder's, with another store."""

from searchlab.cluster.reader import ClusterReader
from searchlab.cluster.vectors.vector_store import ClusterVectorStore
from searchlab.jobs.embed_index import EmbedReport, embed_pending
from searchlab.jobs.embed_plan import EmbedRequest
from searchlab.jobs.weigh_vectors import renew_weight
from searchlab.progress import Progress
from searchlab.search.retrieval import thread_count
from searchlab.store.location import refusal


def embed_cluster(reader: ClusterReader, request: EmbedRequest, progress: Progress) -> EmbedReport:
    if request.train or request.picture_model:
        raise refusal(reader.folder, "Training a model" if request.train else "Embedding pictures")
    with (store := ClusterVectorStore(reader.connection, reader.folder)).sole_embedder():
        report = embed_pending(store, request, progress)
        renew_weight(store, reader, report.model, thread_count(request.threads))
        store.erase_dropped(progress)
        return report
