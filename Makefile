PYTHON ?= python3
BIN := .venv/bin
SAMPLE := corpora/sample

.PHONY: install demo test

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/searchlab index sample $(SAMPLE)/corpus.jsonl
	$(BIN)/searchlab embed sample
	$(BIN)/searchlab search sample "I left my computer on the train" -k 5 \
		--ranker tfidf --ranker dense --ranker rerank
	$(BIN)/searchlab compare sample $(SAMPLE)/queries.jsonl $(SAMPLE)/qrels/test.tsv

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
