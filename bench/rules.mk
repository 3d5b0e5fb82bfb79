# The microbenchmarks. Included by the Makefile.

MICRO := $(BUILD)/bench/micro
MICRO_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,$(wildcard bench/micro/*.cpp))

.PHONY: bench bench-programs
bench-programs: $(MICRO)/operations $(MICRO)/compare

bench: $(LIBRARY) bench-programs
	@$(MICRO)/compare $(abspath $(LIBRARY)) $(abspath $(MICRO)/operations) $(REPEATS)

# Not linked with the library: both sides of a comparison run the same binary.
$(MICRO)/operations: bench/micro/operations.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ -pthread

$(MICRO)/compare: $(MICRO_OBJECTS)
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ $(LDFLAGS)
