PYTHON ?= python3
BIN := .venv/bin
SAMPLE := corpora/sample
# For `make bench`: public collections, and what writes the speed corpus given a folder and copies.
SEARCHLAB_DATA ?= ../shared/data
SPEED_CORPUS ?= ../shared/tools/speed-corpus
BENCH := .venv-bench/bin/python

.PHONY: install demo debian-packages conda-packages opensearch llama cluster test bench gpu-kit gpu-check gpu-train

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# It goes on without minilm if that cannot be downloaded.
demo: install
	$(BIN)/searchlab index sample $(SAMPLE)/corpus.jsonl
	@rankers="--ranker tfidf"; \
	$(BIN)/searchlab embed sample --model minilm && rankers="$$rankers --ranker rerank:minilm"; \
	echo "Training a BERT. It needs far more text than this, so it will only break ties."; \
	$(BIN)/searchlab embed sample --train bert --steps 20 && \
	$(BIN)/searchlab compare sample $(SAMPLE) $$rankers --ranker rerank:trained-bert && \
	$(BIN)/searchlab search sample "a thief has my computer" -k 3 $$rankers

# The page's tests need Chromium, and the LaTeX table's need booktabs. Where these cannot be
# installed unasked, those tests are skipped.
chromium := $(if $(shell command -v chromium-headless-shell),,\
	chromium-headless-shell fonts-dejavu-core fonts-liberation)
texlive := $(if $(shell kpsewhich booktabs.sty 2>/dev/null),,texlive-latex-recommended)

debian-packages:
	@test -z "$(chromium)$(texlive)" || test "$$(id -u)" != 0 || ! command -v apt-get >/dev/null || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends $(chromium) $(texlive); }

# In turn, since they share micromamba's cache.
conda-packages:
	@$(MAKE) --silent opensearch
	@$(MAKE) --silent llama

# The cluster's tests need it. Without micromamba they are skipped.
opensearch:
	@! command -v micromamba >/dev/null || $(MAKE) --silent .venv-java/installed

# The endpoints' tests need it. Without micromamba they are skipped.
llama:
	@! command -v micromamba >/dev/null || $(MAKE) --silent .venv-llama/installed

cluster: install .venv-java/installed
	@$(BIN)/python tools/local_cluster.py

test:
	$(MAKE) --no-print-directory --jobs 3 install debian-packages conda-packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q searchlab
	$(BIN)/python -m searchlab.kernels.build
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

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

# Lucene's jars come with OpenSearch.
.venv-java/installed:
	@command -v micromamba >/dev/null || { echo "OpenSearch is installed with micromamba; install that first."; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		opensearch=3.5 openjdk=25
	touch $@

.venv-llama/installed:
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		'llama.cpp=9222=cpu*'
	touch $@

corpora/speed-%/corpus.jsonl:
	$(SPEED_CORPUS) $(@D).draft $*
	mv $(@D).draft $(@D)

bench: .venv-bench/installed .venv-backends/installed .venv-java/installed \
		corpora/speed-1/corpus.jsonl corpora/speed-10/corpus.jsonl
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
	$(BENCH) benchmarks/cluster_speed.py corpora/speed-1

# A GPU machine may have no network. `make gpu-kit`, run where there is one, gathers what the usual
# PyTorch images lack: these wheels, for Python 3.12 on x86-64 Linux, and the four collections.
KIT := .gpu-kit
KIT_WHEELS := anyio chardet click-default-group faiss-cpu h11 httpcore2 httpx2 idna ir_measures \
	msgspec PyStemmer pytrec-eval-terrier sqlite-fts4 sqlite-utils tinycss2 truststore \
	webencodings xxhash zstandard
KIT_PLATFORMS := manylinux_2_28 manylinux_2_27 manylinux_2_17 manylinux2014
COLLECTIONS := scifact nfcorpus cranfield cisi
ifneq ($(wildcard .venv/installed),)
GPU_PYTHON := $(BIN)/python
else ifneq ($(wildcard $(KIT)/wheels),)
# The wheels are unpacked outside the clone, whose own code comes before them.
GPU_PYTHON := site=$$(mktemp -d) && trap 'rm -r $$site' EXIT && \
	$(PYTHON) -m pip install --quiet --no-index --no-deps --target $$site $(KIT)/wheels/*.whl && \
	PYTHONPATH=$$PWD:$$site $(PYTHON)
else
GPU_PYTHON := $(PYTHON)
endif

gpu-kit:
	rm -rf $(KIT)
	$(PYTHON) -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 \
		$(KIT_PLATFORMS:%=--platform %_x86_64) --constraint constraints.txt \
		--dest $(KIT)/wheels $(KIT_WHEELS)
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir $(KIT)/wheels .
	for name in $(COLLECTIONS); do mkdir -p $(KIT)/ir/$$name && \
		cp -R $(SEARCHLAB_DATA)/ir/$$name/*.* $(SEARCHLAB_DATA)/ir/$$name/qrels \
		$(KIT)/ir/$$name || exit; done
	chmod -R u+w $(KIT)
	du -sh $(KIT)

gpu-check:
	$(GPU_PYTHON) benchmarks/gpu_check.py $(FLAGS)

gpu-train:
	$(GPU_PYTHON) benchmarks/gpu_train.py \
		$(addprefix $(or $(wildcard $(KIT)/ir),$(SEARCHLAB_DATA)/ir)/,$(COLLECTIONS)) $(FLAGS)
