# make          builds the programs into build/bin, and installs nothing
# make deps     installs what is missing: from apt, or without root from conda-forge
# make test     runs the tests
# make check-keras  compares training with the Keras of KERAS_PYTHON (python3)
# make demo     tunes, trains and plots a small CNN on Fashion-MNIST
# make bench    times hpf beside PyTorch on each family of model, with any options in BENCH
# make lint     checks format, clang-tidy, the include rules, shell scripts and Python
# make install, uninstall, dist, deb
#
# docs/install.md has the settings.

BUILD ?= build
DEPS ?= $(CURDIR)/deps
CFLAGS ?= -O2 -g
FIND = $(if $(filter default,$(origin CC)),,CC='$(CC)') CPPFLAGS='$(CPPFLAGS)' MPICC='$(MPICC)' \
	ONEDNN='$(ONEDNN)' DEPS='$(DEPS)' FROM='$(FROM)' scripts/deps

# One goal is built on several cores, unless -j says otherwise. Several goals keep their order.
JOBS := $(shell n=$$(nproc); echo $$((n < 8 ? n : 8)))
ifeq ($(MAKELEVEL)$(word 2,$(filter-out deps,$(MAKECMDGOALS))),0)
MAKEFLAGS += -j$(JOBS)
endif

# Before the packages have arrived nothing can be asked of them, so the other goals get a new make.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
LATER = $(filter-out deps,$(MAKECMDGOALS))
.PHONY: $(MAKECMDGOALS)
deps:
	@$(FIND) install
	+@$(if $(LATER),$(MAKE) --no-print-directory $(LATER))
$(LATER): deps ; @:
else

MODULES = base machine graph keras data schedule kernels comm profiler planner executor db plots launch study cli
PROGRAMS = tune run plot
COMPILER := $(shell $(FIND) cc)
PACKAGE_FLAGS := $(shell $(FIND) cflags)
PACKAGE_LIBS := $(shell $(FIND) libs)
TOOLS := $(shell $(FIND) tools)
USER_PATH := $(PATH)
export PATH := $(PATH):$(DEPS)/bin

WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZERS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -DSANITIZED)
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -I. -fopenmp $(PACKAGE_FLAGS) $(CPPFLAGS)
COMPILE = $(COMPILER) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZERS) -MMD -MP $(CFLAGS)
LINK = $(COMPILER) -fopenmp $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
LIBS = $(PACKAGE_LIBS) -ldnnl -lgif -lm

# kernels/simd is compiled once for each instruction set. The tests add portable builds of the
# wider variants, so that any processor can check them. The bfloat16 products have one build more.
VARIANTS = base $(if $(findstring x86_64,$(shell $(COMPILER) -dumpmachine 2>/dev/null)),avx2 avx512)
TEST_VARIANTS = portable8 portable16
FLAGS_base = -DLANES=4
FLAGS_avx2 = -DLANES=8 -mavx2 -mfma
FLAGS_avx512 = -DLANES=16 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma
FLAGS_avx512bf16 = $(FLAGS_avx512) -mavx512bf16
FLAGS_portable8 = -DLANES=8 -Wno-psabi
FLAGS_portable16 = -DLANES=16 -Wno-psabi
SIMD_SOURCES = $(wildcard kernels/simd/*.c)
variant_objects = $(foreach v,$1,$(SIMD_SOURCES:%.c=$(BUILD)/obj/%_$v.o))

MAINS = $(PROGRAMS:%=cli/%/main.c)
SOURCES = $(filter-out $(MAINS),$(filter-out kernels/simd/%,$(wildcard $(MODULES:%=%/*.c) $(MODULES:%=%/*/*.c))))
OBJECTS = $(SOURCES:%.c=$(BUILD)/obj/%.o) $(call variant_objects,$(VARIANTS)) \
	$(if $(filter avx512,$(VARIANTS)),$(BUILD)/obj/kernels/simd/bf16_avx512bf16.o)
# The commands' tests take longest, so they start first.
TEST_SOURCES = $(wildcard $(patsubst %,tests/%/test_*.c,cli $(filter-out cli,$(MODULES))))
SUPPORT_SOURCES = $(filter-out $(TEST_SOURCES),$(wildcard tests/*.c $(MODULES:%=tests/%/*.c)))
SUPPORT_OBJECTS = $(SUPPORT_SOURCES:%.c=$(BUILD)/obj/%.o) $(call variant_objects,$(TEST_VARIANTS))
TESTS = $(TEST_SOURCES:%.c=$(BUILD)/%)
BINARIES = $(PROGRAMS:%=$(BUILD)/bin/hpf-%)

.PHONY: always all have-deps test check-keras demo bench lint format clean
.SECONDARY: $(OBJECTS) $(SUPPORT_OBJECTS) $(MAINS:%.c=$(BUILD)/obj/%.o) $(TEST_SOURCES:%.c=$(BUILD)/obj/%.o)
.DELETE_ON_ERROR:

all: $(BINARIES)

have-deps:
	@$(FIND) check

# Rewritten only when the flags change, which then rebuilds everything.
SETTINGS = $(subst ',,$(COMPILE) $(LINK) $(LIBS) $(TOOLS))
$(BUILD)/flags: always | have-deps
	@mkdir -p $(@D)
	@echo '$(SETTINGS)' | cmp -s - $@ || echo '$(SETTINGS)' >$@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) $(DEFINES) -c $< -o $@

$(BUILD)/obj/base/tools.o: DEFINES = -DHPF_TOOLS='"$(TOOLS)"'

define variant_rule
$(BUILD)/obj/%_$1.o: %.c $(BUILD)/flags
	@mkdir -p $$(@D)
	@echo "cc $$< ($1)"
	@$$(COMPILE) -ffp-contract=fast -fno-math-errno -DVARIANT=$1 $$(FLAGS_$1) -c $$< -o $$@
endef
$(foreach v,$(VARIANTS) avx512bf16 $(TEST_VARIANTS),$(eval $(call variant_rule,$v)))

# Files that are built into the programs.
$(BUILD)/obj/db/schema.o $(BUILD)/obj/db/migrations.o: $(wildcard db/*.sql)
$(BUILD)/obj/machine/described.o: $(wildcard machine/clusters/*.json)
$(filter $(BUILD)/obj/plots/%,$(OBJECTS)): $(filter-out %.c %.h,$(wildcard plots/*.* plots/*/*.*))

$(BUILD)/libhpf.a: $(OBJECTS)
$(BUILD)/libtests.a: $(SUPPORT_OBJECTS)
$(BUILD)/%.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/bin/hpf-%: $(BUILD)/obj/cli/%/main.o $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/libtests.a $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -lcmocka -o $@

# The commands again, with their allocations counted, their host played, and faults that tests can cause.
INSTRUMENTS = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/instrumented/*.c))
WRAPPED = malloc calloc realloc reallocarray aligned_alloc strdup collective_wait
$(BUILD)/tests/cli/test_resources $(BUILD)/tests/cli/test_hosts: | $(BUILD)/tests/instrumented/hpf-run
$(BUILD)/tests/cli/test_hosts: | $(BUILD)/tests/instrumented/hpf-tune
$(BUILD)/tests/instrumented/hpf-run $(BUILD)/tests/instrumented/hpf-tune: \
$(BUILD)/tests/instrumented/hpf-%: $(BUILD)/obj/cli/%/main.o $(INSTRUMENTS) $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@$(LINK) $(WRAPPED:%=-Wl,--wrap=%) $^ $(LIBS) -ldl -o $@

# For scripts/fuzz, which sets the compiler and the flags.
$(BUILD)/%/fuzzer: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/models.o $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

# For experiments/replay.py.
$(BUILD)/experiments/script: $(BUILD)/obj/experiments/simgrid/script.o $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

test: $(BINARIES) $(TESTS)
	@HPF_BIN='$(abspath $(BUILD)/bin)' scripts/run-tests $(JOBS) tests/python/run $(TESTS)

KERAS_PYTHON ?= python3
check-keras: $(BINARIES)
	@HPF_BIN='$(abspath $(BUILD)/bin)' KERAS_PYTHON='$(KERAS_PYTHON)' RUNNER=tests/against_keras/run \
		scripts/run-tests $(JOBS) $(sort $(wildcard tests/against_keras/test_*.py))

demo: $(BINARIES)
	@examples/demo '$(BUILD)/bin' '$(BUILD)/demo'

bench: $(BINARIES)
	@HPF_BIN='$(abspath $(BUILD)/bin)' experiments/bench.py $(BENCH)

C_FILES = $(wildcard $(foreach d,$(MODULES) experiments/peers experiments/simgrid tests,$d/*.[ch] $d/*/*.[ch]))
SCRIPTS = $(shell grep -rlE '^.!.*\b(ba)?sh$$' .ci scripts packaging examples experiments tests)

lint: $(BINARIES) $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
	clang-format --dry-run --Werror $(C_FILES)
	scripts/check-includes '$(BUILD)'
	shellcheck -x $(SCRIPTS)
	shellcheck -s bash packaging/completion.bash
	ruff check --no-cache
	ruff format --no-cache --check
	mypy examples python experiments

# The analyzer gives a function a third of its usual steps, which saves five minutes on two cores.
TIDY_FLAGS = -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=75000
$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) | have-deps
	@mkdir -p $(@D)
	@echo "tidy $<"
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) $(TIDY_FLAGS) -DVARIANT=base $(FLAGS_base)
	@touch $@

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf '$(BUILD)'

include packaging/rules.mk
-include $(shell find '$(BUILD)/obj' -name '*.d' 2>/dev/null)
endif
