# make          builds the programs into build/bin, and installs nothing
# make deps     installs what is missing, from apt
# make test     runs the tests
# make demo     tunes, trains and plots a small CNN on Fashion-MNIST
# make bench    times hpf beside PyTorch and Horovod, with any options in BENCH
# make lint     checks format, clang-tidy, the include rules, shell scripts and Python
#
# Settings: CC, CFLAGS, LDFLAGS, BUILD (the output folder), ONEDNN (a oneDNN prefix),
# SANITIZE (such as address,undefined) and WERROR=1.

BUILD ?= build
CFLAGS ?= -O2 -g
MODULES = base machine model data schedule kernels comm profiler planner executor db plots cli
PACKAGES = jansson libjpeg libpng zlib libzip hdf5 hwloc sqlite3 gsl ompi-c
PROGRAMS = tune run plot

# These are expanded on first use, which in `make deps test` is after the packages have arrived.
once = $(eval $1 := $$(shell $2))$($1)
PACKAGE_FLAGS = $(call once,PACKAGE_FLAGS,pkg-config --cflags $(PACKAGES) | sed 's/\(^\| \)-I/ -isystem /g')
PACKAGE_LIBS = $(call once,PACKAGE_LIBS,pkg-config --libs $(PACKAGES))

comma = ,
WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZERS = $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -I. -fopenmp $(if $(ONEDNN),-isystem $(ONEDNN)/include) \
	$(PACKAGE_FLAGS) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(SANITIZERS) -MMD -MP $(CFLAGS)
LINK = $(CC) -fopenmp $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
LIBS = $(PACKAGE_LIBS) $(if $(ONEDNN),-L$(ONEDNN)/lib -Wl$(comma)-rpath$(comma)$(ONEDNN)/lib) -ldnnl -lm

# kernels/simd is compiled once for each instruction set. The tests add portable builds of the
# wider variants, so that any processor can check them.
VARIANTS = base $(if $(findstring x86_64,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
TEST_VARIANTS = portable8 portable16
FLAGS_base = -DLANES=4
FLAGS_avx2 = -DLANES=8 -mavx2 -mfma
FLAGS_avx512 = -DLANES=16 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma
FLAGS_portable8 = -DLANES=8 -Wno-psabi
FLAGS_portable16 = -DLANES=16 -Wno-psabi
SIMD_SOURCES = $(if $(filter kernels,$(MODULES)),$(wildcard kernels/simd/*.c))
variant_objects = $(foreach v,$1,$(SIMD_SOURCES:%.c=$(BUILD)/obj/%_$v.o))

MAINS = $(PROGRAMS:%=cli/main_%.c)
SOURCES = $(filter-out $(MAINS),$(filter-out kernels/simd/%,$(wildcard $(MODULES:%=%/*.c) $(MODULES:%=%/*/*.c))))
OBJECTS = $(SOURCES:%.c=$(BUILD)/obj/%.o) $(call variant_objects,$(VARIANTS))
TEST_SOURCES = $(wildcard $(MODULES:%=tests/%/test_*.c))
SUPPORT_SOURCES = $(filter-out $(TEST_SOURCES),$(wildcard tests/*.c $(MODULES:%=tests/%/*.c)))
SUPPORT_OBJECTS = $(SUPPORT_SOURCES:%.c=$(BUILD)/obj/%.o) $(call variant_objects,$(TEST_VARIANTS))
TESTS = $(TEST_SOURCES:%.c=$(BUILD)/%)
BINARIES = $(if $(filter cli,$(MODULES)),$(PROGRAMS:%=$(BUILD)/bin/hpf-%))

.PHONY: always all deps have-deps test demo bench lint format clean
.SECONDARY: $(OBJECTS) $(SUPPORT_OBJECTS) $(MAINS:%.c=$(BUILD)/obj/%.o) $(TEST_SOURCES:%.c=$(BUILD)/obj/%.o)
.DELETE_ON_ERROR:

all: $(BINARIES)

deps:
	@scripts/deps install

have-deps: $(filter deps,$(MAKECMDGOALS))
	@CC='$(CC)' ONEDNN='$(ONEDNN)' scripts/deps check

# Rewritten only when the flags change, which then rebuilds everything.
$(BUILD)/flags: always | have-deps
	@mkdir -p $(@D)
	@echo '$(COMPILE) $(LINK) $(LIBS)' | cmp -s - $@ || echo '$(COMPILE) $(LINK) $(LIBS)' >$@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -c $< -o $@

define variant_rule
$(BUILD)/obj/%_$1.o: %.c $(BUILD)/flags
	@mkdir -p $$(@D)
	@echo "cc $$< ($1)"
	@$$(COMPILE) -ffp-contract=fast -fno-math-errno -DVARIANT=$1 $$(FLAGS_$1) -c $$< -o $$@
endef
$(foreach v,$(VARIANTS) $(TEST_VARIANTS),$(eval $(call variant_rule,$v)))

# Files that are built into the programs.
$(BUILD)/obj/db/database.o: $(wildcard db/*.sql)
$(BUILD)/obj/machine/described.o: $(wildcard machine/clusters/*.json)
$(filter $(BUILD)/obj/plots/%,$(OBJECTS)): $(filter-out %.c %.h,$(wildcard plots/*.* plots/*/*.*))

$(BUILD)/libhpf.a: $(OBJECTS)
$(BUILD)/libtests.a: $(SUPPORT_OBJECTS)
$(BUILD)/%.a:
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/bin/hpf-%: $(BUILD)/obj/cli/main_%.o $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/libtests.a $(BUILD)/libhpf.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -lcmocka -o $@

test: $(BINARIES) $(TESTS)
	@HPF_BIN='$(abspath $(BUILD)/bin)' scripts/run-tests $(TESTS)

demo: $(BINARIES)
	@examples/demo '$(BUILD)/bin' '$(BUILD)/demo'

bench: $(BINARIES)
	$(CC) -O2 -march=native -ffp-contract=fast -fopenmp experiments/peers/fma_peak.c -o $(BUILD)/fma_peak
	@HPF_BIN='$(abspath $(BUILD)/bin)' experiments/bench.py $(BUILD)/fma_peak $(BENCH)

C_FILES = $(wildcard $(foreach d,$(MODULES) experiments/peers tests,$d/*.[ch] $d/*/*.[ch]))

lint: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
	clang-format --dry-run --Werror $(C_FILES)
	scripts/check-includes
	shellcheck .ci/run scripts/* examples/demo experiments/two-hosts
	ruff check --no-cache
	ruff format --no-cache --check
	mypy examples experiments

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) | have-deps
	@mkdir -p $(@D)
	@echo "tidy $<"
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) -fno-caret-diagnostics -DVARIANT=base $(FLAGS_base)
	@touch $@

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf '$(BUILD)'

-include $(shell find '$(BUILD)/obj' -name '*.d' 2>/dev/null)
