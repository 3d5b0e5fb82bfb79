# The test binary, and the programs that it starts. Included by the Makefile.
#
# Each subject has a folder. Its *_test.cpp files, and those that have a header beside them, go into the test binary.
# Any other source is a program: tests/api/counter.c becomes build/tests/api/counter. A subject's rules.mk has the
# exceptions. tests/FEATURE, and any folder with_FEATURE, are left out unless the feature is in FEATURES.

TEST_BINARY := $(BUILD)/tests/nvtests
FEATURE_SUBJECTS := checked files ordinary readers resume spaces views
TEST_FILES := $(sort $(shell find tests $(foreach feature,$(filter-out $(FEATURES),$(FEATURE_SUBJECTS)), \
    \( -path tests/$(feature) -o -name with_$(feature) \) -prune -o) -type f -print))

# These have rules of their own.
SPECIAL_SOURCES := tests/fuzz/% tests/conformance/plugins/% tests/resume/power_cuts/recorder/% tests/checked/%.c \
    tests/settings/counters.c
ORDINARY_SOURCES := $(filter-out $(SPECIAL_SOURCES),$(filter %.c %.cpp,$(TEST_FILES)))
TEST_SOURCES := $(filter %_test.cpp tests/support/% $(patsubst %.h,%.cpp,$(filter %.h,$(TEST_FILES))),$(ORDINARY_SOURCES))
TEST_PROGRAMS := $(addprefix $(BUILD)/,$(basename $(filter-out $(TEST_SOURCES),$(ORDINARY_SOURCES))))

.PHONY: test test-features test-platforms soak test-programs list-test-units
test-programs: all $(TEST_BINARY) $(TEST_PROGRAMS)

test: test-programs
	@scripts/run-tests $(TEST_BINARY)

# GTEST_FILTER chooses a part, such as '*tracked_bytes*' for one mode, and NVTEST_SOAK_PERCENT shortens it.
soak: test-programs
	@NVTEST_SOAK=1 scripts/run-tests $(TEST_BINARY)

# Needs root, and stays out of CI. PLATFORMS chooses some of those that tests/platforms/run lists.
test-platforms: test-programs $(addprefix $(BUILD)/bench/micro/,compare operations)
	@tests/platforms/run $(BUILD) $(PLATFORMS)

# The whole suite once for each feature, so it stays out of CI.
test-features:
	+@tests/removal/run build/removal '$(FEATURES)' JOIN=all

# With JOIN, and for clang-tidy, the binary's sources form a few units, which share googletest's templates. So names in
# anonymous namespaces must be unique in a unit. The largest, `core`, includes nothing from src.
unit_of = $(if $(filter tests/unit/% tests/model/%,$(1)),internals,$(or \
    $(filter support $(FEATURE_SUBJECTS),$(word 2,$(subst /, ,$(1)))),core))
sources_of_unit = $(foreach source,$(TEST_SOURCES),$(if $(filter $(1),$(call unit_of,$(source))),$(source)))

list-test-units:
	@printf '%s %s\n' $(foreach source,$(TEST_SOURCES),$(source) $(call unit_of,$(source)))

ifdef JOIN
TEST_OBJECTS := $(sort $(foreach source,$(TEST_SOURCES),$(BUILD)/obj/test-units/$(call unit_of,$(source)).o))
$(TEST_OBJECTS:.o=.cpp): $(BUILD)/obj/test-units/%.cpp: FORCE
	@$(call update_list,'#include "%s"\n',$(call sources_of_unit,$*))
$(TEST_OBJECTS): %.o: %.cpp
	$(CXX) $(PROJECT_CXXFLAGS) -iquote . -Wno-subobject-linkage -c $< -o $@
else
TEST_OBJECTS := $(TEST_SOURCES:%=$(BUILD)/obj/%.o)
endif

# For support/features.h and docs/run.
FEATURE_LIST := $(BUILD)/tests/features
$(FEATURE_LIST): FORCE
	@$(call update_list,'%s\n',$(FEATURES))

# Test code mostly waits for other programs, so optimising it would only slow the build down.
TEST_FLAGS := -Og -g1 -Itests
$(TEST_OBJECTS): private PROJECT_CXXFLAGS += $(TEST_FLAGS)
$(eval $(call precompile,tests,$(TEST_OBJECTS),$(TEST_FLAGS),gmock/gmock.h gtest/gtest.h filesystem random thread))
$(BUILD)/obj/tests/support/paths.cpp.o $(BUILD)/obj/test-units/support.o: \
    private PROJECT_CXXFLAGS += -DNVTEST_SOURCE_DIR='"$(CURDIR)"'

# The parts of the runtime and the command that the tests call directly.
PURE_OBJECTS := $(call objects_under,src/cli/audit) \
    $(patsubst %,$(BUILD)/obj/src/cli/simulation/%.cpp.o,power_cut simulated_file trace) \
    $(patsubst %,$(BUILD)/obj/src/%.cpp.o,cli/report cli/copy commit/regions/dependence arch/$(ARCH)/library/site)

$(TEST_BINARY): $(TEST_OBJECTS) $(PURE_OBJECTS) $(CORE_OBJECTS) $(FEATURE_LIST)
	$(CXX) -o $@ $(filter %.o %.a,$^) -lgmock -lgtest -lseccomp -pthread $(LDFLAGS)

# A subject whose programs know nothing of the library empties PROGRAM_LIBRARY.
PROGRAM_LIBRARY = $(LINK_LIBRARY)

$(BUILD)/tests/%: tests/%.c | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ -pthread $(PROGRAM_LIBRARY) $(PROGRAM_FLAGS)

$(BUILD)/tests/%: tests/%.cpp | $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) $< -o $@ -pthread $(PROGRAM_LIBRARY) $(PROGRAM_FLAGS)

include $(filter-out tests/rules.mk,$(filter %/rules.mk,$(TEST_FILES)))
