"""Moved."""

from searchlab.models.architectures import FORMAT_KEY as FORMAT_KEY
from searchlab.models.architectures import MODEL_FORMAT as MODEL_FORMAT
from searchlab.models.architectures import TASK_KEY as TASK_KEY
from searchlab.models.architectures import check_format as check_format
from searchlab.models.awd_lstm import AwdLstmSettings as AwdLstmSettings
from searchlab.models.elmo import ElmoSettings as ElmoSettings
from searchlab.models.network import NetworkSettings as NetworkSettings
from searchlab.models.word2vec import TableSettings as TableSettings


def characters_of(settings: NetworkSettings) -> int:
    return settings.characters


def count_layers(settings: NetworkSettings) -> int:
    return settings.state_layers
