# The programs modelled on Phoenix and PARSEC. They are not linked with the library: every configuration runs the
# same binary.

PHOENIX_PROGRAMS := histogram kmeans linear_regression matrix_multiply pca reverse_index string_match word_count
PARSEC_PROGRAMS := blackscholes canneal dedup ferret streamcluster swaptions
SUITE_PROGRAMS := $(PHOENIX_PROGRAMS:%=$(BUILD)/bench/phoenix/%) $(PARSEC_PROGRAMS:%=$(BUILD)/bench/parsec/%)

suite_objects = $(patsubst %,$(BUILD)/obj/%.o,$(wildcard $(1)))
SUITE_COMMON := $(BUILD)/bench/libcommon.a

.PHONY: bench-suite
bench-suite: $(SUITE_PROGRAMS)

$(call suite_objects,bench/common/*.c bench/phoenix/*.c bench/parsec/*.c): $(BUILD)/obj/%.o: %
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -pthread -c $< -o $@

$(SUITE_COMMON): $(call suite_objects,bench/common/*.c)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(SUITE_PROGRAMS): $(BUILD)/bench/%: $(BUILD)/obj/bench/%.c.o $(SUITE_COMMON)
	@mkdir -p $(@D)
	$(CC) -o $@ $(filter %.o,$^) $(SUITE_COMMON) -pthread -lm $(LDFLAGS)

$(addprefix $(BUILD)/bench/phoenix/,reverse_index word_count): $(call suite_objects,bench/phoenix/sorted_table.c)
$(BUILD)/bench/parsec/dedup: $(call suite_objects,$(addprefix bench/parsec/,queue.c sha1.c deflate.c))
$(BUILD)/bench/parsec/ferret: $(call suite_objects,$(addprefix bench/parsec/,queue.c image.c similarity.c))
