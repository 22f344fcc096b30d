"""Moved."""

from searchlab.models.bert import BertPretraining as BertPretraining
from searchlab.models.bert import offset_mask as offset_mask
from searchlab.models.elmo import ElmoPretraining as ElmoPretraining
