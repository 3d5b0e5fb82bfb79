# The benchmarks; see docs/benchmarking.md. Included by the Makefile.

include bench/programs.mk bench/experiments/rules.mk bench/scale/rules.mk

MICRO := $(BUILD)/bench/micro
MICRO_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(wildcard bench/micro/*.cpp))

.PHONY: bench bench-micro bench-files
bench: $(LIBRARY) bench-suite
	@bench/run --build $(BUILD) $(BENCH_FLAGS)

# tests/bench_test.cpp runs the harness.
test-programs: bench-suite

bench-micro: $(LIBRARY) $(MICRO)/operations $(MICRO)/compare
	@$(MICRO)/compare $(abspath $(LIBRARY)) $(abspath $(MICRO)/operations) $(REPEATS)

bench-files: $(LIBRARY) $(COMMAND) $(BUILD)/tests/mapped/tokyo
	@bench/files/run $(BUILD) $(REPEATS)

# Not linked with the library: both sides of a comparison run the same binary.
$(MICRO)/operations: bench/micro/operations.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ -pthread

$(MICRO)/compare: $(MICRO_OBJECTS)
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ $(LDFLAGS)
