from searchlab.ranking.tree import load_reranker_models as load_reranker_models
from searchlab.ranking.tree import requirements as requirements
