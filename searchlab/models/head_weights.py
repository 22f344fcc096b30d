"""Moved."""

from searchlab.models.task_heads import bert_head as bert_head
from searchlab.models.task_heads import load_headed as load_headed
from searchlab.models.task_heads import load_pair_scorer as load_pair_scorer
from searchlab.models.task_heads import stored_head as stored_head
