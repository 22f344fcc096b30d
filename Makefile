PYTHON ?= python3
BIN := .venv/bin
SAMPLE := corpora/sample

.PHONY: install demo test

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# It goes on without minilm if that cannot be downloaded.
demo: install
	$(BIN)/searchlab index sample $(SAMPLE)/corpus.jsonl
	rankers="--ranker tfidf"; \
	$(BIN)/searchlab embed sample --model minilm && rankers="$$rankers --ranker rerank:minilm"; \
	rankers="$$rankers --ranker rerank:trained-bert"; \
	$(BIN)/searchlab embed sample --train bert --steps 60 && \
	$(BIN)/searchlab search sample "I left my computer on the train" -k 5 $$rankers && \
	$(BIN)/searchlab compare sample $(SAMPLE)/queries.jsonl $(SAMPLE)/qrels/test.tsv $$rankers

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
