"""Moved."""

from searchlab.models.bert import BertSettings as BertSettings
from searchlab.models.bert import published_head_name as published_head_name
from searchlab.models.bert import read_published as read_published

load_bert = BertSettings.load
