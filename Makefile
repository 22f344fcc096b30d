PYTHON ?= python3
BIN := .venv/bin
SAMPLE := corpora/sample
# For `make bench`: public collections, and what writes the speed corpus given a folder and copies.
SEARCHLAB_DATA ?= ../shared/data
SPEED_CORPUS ?= ../shared/tools/speed-corpus
BENCH := .venv-bench/bin/python

.PHONY: install demo chromium test bench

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
	$(BIN)/searchlab compare sample $(SAMPLE) $$rankers

# The page's tests need it. Where it cannot be installed unasked, they are skipped.
chromium:
	@command -v chromium || test "$$(id -u)" != 0 || ! command -v apt-get || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq chromium; }

test: install chromium
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.venv-bench/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	$(BENCH) -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	touch $@

# These backends need an older transformers than the newest sentence-transformers takes.
# Unpinned, pip searches for many minutes.
.venv-backends/installed:
	$(PYTHON) -m venv .venv-backends
	.venv-backends/bin/pip install --quiet torch==2.13.0 sentence-transformers==5.7.0 \
		transformers==4.57.6 'optimum-intel[openvino]==1.27.0' 'optimum-onnx[onnxruntime]==0.1.0'
	touch $@

corpora/speed-%/corpus.jsonl:
	$(SPEED_CORPUS) $(@D).draft $*
	mv $(@D).draft $(@D)

bench: .venv-bench/installed .venv-backends/installed corpora/speed-1/corpus.jsonl corpora/speed-10/corpus.jsonl
	$(BENCH) benchmarks/search_speed.py corpora/speed-1
	$(BENCH) benchmarks/search_speed.py corpora/speed-10 --rounds 3
	$(BENCH) benchmarks/index_speed.py corpora/speed-1 corpora/speed-10 --rounds 3
	$(BENCH) benchmarks/update_speed.py corpora/speed-1
	$(BENCH) benchmarks/embed_speed.py $(SEARCHLAB_DATA)/ir/scifact --documents 1000 --backends .venv-backends/bin/python
	$(BENCH) benchmarks/cutting_speed.py $(SEARCHLAB_DATA)/ir/scifact
	$(BENCH) benchmarks/cold_start.py $(SEARCHLAB_DATA)/ir/scifact
	$(BENCH) benchmarks/first_rerank.py corpora/speed-1/corpus.jsonl corpora/speed-1/questions.jsonl
	$(BENCH) benchmarks/serve_load.py $(SEARCHLAB_DATA)/ir/scifact
	$(BENCH) benchmarks/vector_speed.py corpora/speed-1
