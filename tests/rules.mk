# The test binary, and the programs that it starts. Included by the Makefile.

TEST_BINARY := $(BUILD)/tests/nvtests
TEST_SOURCES := $(wildcard tests/*_test.cpp tests/unit/*_test.cpp tests/model/*.cpp tests/job_cuts/*.cpp tests/support/*.cpp)
TEST_OBJECTS := $(TEST_SOURCES:%=$(BUILD)/obj/%.o)

# JOIN=1 compiles the tests of a folder as one file. From scratch that is quicker, since they share googletest's templates.
ifdef JOIN
JOINED_SOURCES := $(wildcard tests/*_test.cpp tests/unit/*_test.cpp)
JOINED_OBJECTS := $(addprefix $(BUILD)/obj/joined/,tests.o tests/unit.o)
TEST_OBJECTS := $(filter-out $(JOINED_SOURCES:%=$(BUILD)/obj/%.o),$(TEST_OBJECTS))
TEST_OBJECTS := $(JOINED_OBJECTS) $(TEST_OBJECTS)
$(JOINED_OBJECTS): $(BUILD)/obj/joined/%.o: $(JOINED_SOURCES)
	@mkdir -p $(@D)
	printf '#include "%s"\n' $(abspath $(wildcard $*/*_test.cpp)) >$(@:.o=.cpp)
	$(CXX) $(PROJECT_CXXFLAGS) -Wno-subobject-linkage -c $(@:.o=.cpp) -o $@
endif

programs_in = $(addprefix $(BUILD)/,$(basename $(wildcard $(1)/*.c $(1)/*.cpp)))
CONFORMANCE_PROGRAMS := $(call programs_in,tests/conformance)
CONFORMANCE_PLUGINS := $(addsuffix .so,$(call programs_in,tests/conformance/plugins))
PERSISTENT_PROGRAMS := $(call programs_in,tests/persistent)

.PHONY: test test-platforms soak test-programs conformance-programs
conformance-programs: $(CONFORMANCE_PROGRAMS) $(CONFORMANCE_PLUGINS)
test-programs: all $(TEST_BINARY) conformance-programs $(PERSISTENT_PROGRAMS)

test: test-programs
	@scripts/run-tests $(TEST_BINARY)

soak: test-programs
	@NVTEST_SOAK=1 scripts/run-tests $(TEST_BINARY)

# Needs root, and stays out of CI. PLATFORMS chooses some of those that tests/platforms/run lists.
test-platforms: test-programs $(addprefix $(BUILD)/bench/micro/,compare operations)
	@tests/platforms/run $(BUILD) $(PLATFORMS)

# Test code mostly waits for other programs, so optimising it would only slow the build down.
TEST_FLAGS := -Og -g1 -Itests
$(TEST_OBJECTS): private PROJECT_CXXFLAGS += $(TEST_FLAGS)
$(eval $(call precompile,tests,$(TEST_OBJECTS),$(TEST_FLAGS),gmock/gmock.h gtest/gtest.h filesystem random thread))
$(BUILD)/obj/tests/support/paths.cpp.o: PROJECT_CXXFLAGS += -DNVTEST_SOURCE_DIR='"$(CURDIR)"'

# The parts of the runtime and the command that the tests call directly.
PURE_OBJECTS := $(call objects_under,src/cli/audit src/cli/simulation) \
    $(patsubst %,$(BUILD)/obj/src/%.cpp.o,cli/report cli/copy commit/private/diff commit/regions/dependence process/gate/site)

$(TEST_BINARY): $(TEST_OBJECTS) $(PURE_OBJECTS) $(CORE)
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ -lgmock -lgtest -lseccomp -pthread $(LDFLAGS)

# The conformance programs know nothing of the library.
$(BUILD)/tests/conformance/%: tests/conformance/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ -pthread $(CASE_FLAGS)

$(BUILD)/tests/conformance/%: tests/conformance/%.cpp
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) $< -o $@ -pthread $(CASE_FLAGS)

$(BUILD)/tests/conformance/plugins/%.so: tests/conformance/plugins/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -shared -fPIC $< -o $@ -pthread -Wl,-soname,$(@F)

LIBRARY_CASES := $(filter $(BUILD)/tests/conformance/library_%,$(CONFORMANCE_PROGRAMS))
$(LIBRARY_CASES): $(CONFORMANCE_PLUGINS)
$(LIBRARY_CASES): CASE_FLAGS += -Wl,-rpath,'$$ORIGIN/plugins'
$(BUILD)/tests/conformance/library_constructor: CASE_FLAGS += $(@D)/plugins/early_threads.so
$(BUILD)/tests/conformance/library_failure_before_main: CASE_FLAGS += $(@D)/plugins/early_failure.so
$(BUILD)/tests/conformance/ring_provided_buffers: $(CONFORMANCE_PLUGINS)
$(BUILD)/tests/conformance/ring_provided_buffers: private CASE_FLAGS += -Wl,-rpath,'$$ORIGIN/plugins' $(@D)/plugins/uring.so
$(BUILD)/tests/conformance/atomics_openmp: CASE_FLAGS += -fopenmp
$(BUILD)/tests/conformance/thread_reuse: CASE_FLAGS += -lm

# Nor do those that are run as resumable jobs.
test-programs: $(call programs_in,tests/jobs)
$(BUILD)/tests/jobs/openmp: CASE_FLAGS += -fopenmp
$(BUILD)/tests/jobs/%: tests/jobs/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ -pthread -lm $(CASE_FLAGS)

$(BUILD)/tests/persistent/resident_at_fixed_address: private PROJECT_CFLAGS += -no-pie
$(BUILD)/tests/persistent/%: tests/persistent/%.c | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ $(LINK_LIBRARY)

$(BUILD)/tests/persistent/%: tests/persistent/%.cpp | $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) $< -o $@ $(LINK_LIBRARY)

# The same bugs in production, in the checked build and under AddressSanitizer, which can collide with a
# position-independent program.
BUGS := $(addprefix $(BUILD)/tests/bugs/,plain checked sanitized)
CHECKED_PROGRAMS := $(addprefix $(BUILD)/tests/bugs/,checked correct)
test-programs: $(BUGS) $(CHECKED_PROGRAMS)
$(BUGS): tests/bugs/bugs.c
$(BUILD)/tests/bugs/correct: tests/bugs/correct.c
$(CHECKED_PROGRAMS): $(CHECKED_ARCHIVE) $(PKG_CONFIG_FILES)
$(CHECKED_PROGRAMS): private BUG_FLAGS = $$(pkg-config --cflags --libs $(BUILD)/lib/pkgconfig/nvthreads-checked.pc)
$(BUILD)/tests/bugs/plain: private BUG_FLAGS = $(LINK_LIBRARY)
$(BUILD)/tests/bugs/sanitized: private BUG_FLAGS = -DIN_MALLOC -DNVTHREADS_CHECKED -fsanitize=address -no-pie -pthread
$(sort $(BUGS) $(CHECKED_PROGRAMS)): | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(firstword $(filter %.c,$^)) -o $@ $(BUG_FLAGS)

# The fuzzer needs Clang: scripts/install-packages fuzz. What it finds goes in $(FUZZ).
FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 600
FUZZ_TRACE := -fsanitize=fuzzer-no-link
FUZZ_CXX := clang++-14 -std=c++20 -O1 -g -Isrc -fconstexpr-steps=100000000 -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := tests/fuzz/store_fuzzer.cpp $(foreach dir,$(call folders_in,src/store src/cli/audit),$(call sources_in,$(dir))) \
    $(patsubst %,src/%.cpp,$(addprefix os/,files/descriptors files/file files/paths futex memory text) heap/arena cli/copy cli/report)

$(FUZZ)/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(FUZZ_TRACE) -MMD -MP -c $< -o $@

# Tracing the search for zeros, or checking the checksums' arithmetic, would take most of the time.
$(FUZZ)/src/os/memory.cpp.o: FUZZ_TRACE :=
$(FUZZ)/src/store/checksum.cpp.o: FUZZ_TRACE := -O2 -fno-sanitize=all

$(FUZZ)/store_fuzzer: $(FUZZ_SOURCES:%=$(FUZZ)/%.o)
	$(FUZZ_CXX) -fsanitize=fuzzer $^ -o $@

.PHONY: fuzz
# Half of the time goes on a crashed store of named memory, and half on a store of spaces and pools.
fuzz: $(FUZZ)/store_fuzzer $(COMMAND) $(BUILD)/tests/persistent/vault_garbage
	rm -rf $(FUZZ)/named $(FUZZ)/vaults && mkdir -p $(FUZZ)/named $(FUZZ)/named.corpus $(FUZZ)/vaults.corpus
	tar -xf tests/fixtures/format-1.tar.gz -C $(FUZZ)/named
	NVTHREADS_STORE=$(FUZZ)/vaults $(BUILD)/tests/persistent/vault_garbage litter; $(COMMAND) recover $(FUZZ)/vaults
	cd $(FUZZ) && for store in named vaults; do \
	    TMPDIR=/dev/shm NVFUZZ_STORE=$$store NVFUZZ_SEED=$$store.corpus/seed ./store_fuzzer $$store.corpus \
	    -max_total_time=$$((($(FUZZ_SECONDS) + 1) / 2)) -timeout=20 -rss_limit_mb=2048 -len_control=0 -print_final_stats=1 || exit; \
	done

include tests/mapped/rules.mk tests/job_cuts/rules.mk
