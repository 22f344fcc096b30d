"""Moved."""

from searchlab.models.bert import BertSettings as BertSettings
