# How a store scales. Included by bench/rules.mk.

$(BUILD)/bench/scale/grow: bench/scale/grow.c | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ $(LINK_LIBRARY)

.PHONY: bench-scale
bench-scale: $(BUILD)/bench/scale/grow
	@bench/scale/run $< $(BENCH_FLAGS)

test-programs: $(BUILD)/bench/scale/grow
