# The benchmarks; see docs/benchmarking.md. Included by the Makefile.
#
# BASELINE names another build to run side by side with this one, and REPEATS the number of repetitions.

bench_objects = $(patsubst bench/%,$(BUILD)/obj/bench/%.o,$(wildcard $(addprefix bench/,$(1))))
run_benchmark = @bench/run $(1) --build $(BUILD) $(BASELINE:%=--baseline %) $(REPEATS:%=--repeats %) $(BENCH_FLAGS)

# The support library. The checked build's programs have a copy that is built with its flags.
BENCH_COMMON := $(BUILD)/bench/libcommon.a
BENCH_CHECKED_COMMON := $(BUILD)/bench/libcommon-checked.a
$(BENCH_COMMON): $(call bench_objects,common/*.c)
$(BENCH_CHECKED_COMMON): $(patsubst %.c.o,%.checked.o,$(call bench_objects,common/*.c))
$(BENCH_COMMON) $(BENCH_CHECKED_COMMON):
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/obj/bench/%.c.o: bench/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -pthread -c $< -o $@

$(BUILD)/obj/bench/%.checked.o: bench/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CHECKED_CFLAGS) -pthread -c $< -o $@

# The harness offers only what these features allow.
BENCH_FEATURES := $(BUILD)/bench/features
.PHONY: bench-check-features
$(BENCH_FEATURES): bench-check-features
	@mkdir -p $(@D)
	@echo $(FEATURES) | cmp -s - $@ || echo $(FEATURES) >$@

# The suites' programs and `operations` are not linked with the library: every configuration runs one binary.
PHOENIX_PROGRAMS := histogram kmeans linear_regression matrix_multiply pca reverse_index string_match word_count
PARSEC_PROGRAMS := blackscholes canneal dedup ferret streamcluster swaptions
SUITE_PROGRAMS := $(PHOENIX_PROGRAMS:%=$(BUILD)/bench/phoenix/%) $(PARSEC_PROGRAMS:%=$(BUILD)/bench/parsec/%)
MICRO := $(BUILD)/bench/micro

$(SUITE_PROGRAMS) $(MICRO)/operations: $(BUILD)/bench/%: $(BUILD)/obj/bench/%.c.o $(BENCH_COMMON)
	@mkdir -p $(@D)
	$(CC) -o $@ $(filter %.o,$^) $(BENCH_COMMON) -pthread $(SUITE_LIBS) $(LDFLAGS)

$(SUITE_PROGRAMS): private SUITE_LIBS := -lm
$(addprefix $(BUILD)/bench/phoenix/,reverse_index word_count): $(call bench_objects,phoenix/sorted_table.c)
$(BUILD)/bench/parsec/dedup: $(call bench_objects,parsec/queue.c parsec/sha1.c parsec/deflate.c)
$(BUILD)/bench/parsec/ferret: $(call bench_objects,parsec/queue.c parsec/image.c parsec/similarity.c)

$(MICRO)/compare: $(call bench_objects,micro/*.cpp)
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ $(LDFLAGS)

.PHONY: bench bench-suite bench-micro
bench-suite: $(SUITE_PROGRAMS) $(BENCH_FEATURES)
test-programs: bench-suite experiment-programs

bench: $(LIBRARY) bench-suite
	$(call run_benchmark)

bench-micro: $(LIBRARY) $(MICRO)/operations $(MICRO)/compare
	@$(MICRO)/compare $(abspath $(LIBRARY) $(MICRO)/operations) $(REPEATS) \
	    $(if $(BASELINE),--baseline $(abspath $(BASELINE))/lib/libnvthreads.so)

include bench/experiments/rules.mk
