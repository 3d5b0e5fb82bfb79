# The fuzzer needs Clang: scripts/install-packages fuzz. What it finds goes in $(FUZZ).
FUZZ := $(BUILD)/fuzz
FUZZ_SECONDS ?= 600
FUZZ_TRACE := -fsanitize=fuzzer-no-link
FUZZ_CXX := clang++-14 -std=c++20 -O1 -g -Isrc -fconstexpr-steps=100000000 -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := tests/fuzz/store_fuzzer.cpp $(call sources_in,src/arch/$(ARCH)) $(foreach dir,$(call folders_in,src/os src/store src/cli/audit $(filter-out %/files/cli %/resume/cli,$(call in_features,/cli))),$(call sources_in,$(dir))) \
    $(patsubst %,src/%.cpp,heap/arena cli/copy cli/report)

$(FUZZ)/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(FUZZ_CXX) $(FUZZ_TRACE) -MMD -MP -c $< -o $@

# Tracing the search for zeros, or checking the checksums' arithmetic, would take most of the time.
$(FUZZ)/src/arch/$(ARCH)/pages.cpp.o: FUZZ_TRACE :=
$(FUZZ)/src/store/checksum.cpp.o: FUZZ_TRACE := -O2 -fno-sanitize=all

$(FUZZ)/store_fuzzer: $(FUZZ_SOURCES:%=$(FUZZ)/%.o)
	$(FUZZ_CXX) -fsanitize=fuzzer $^ -o $@

.PHONY: fuzz
# The time goes in equal parts on a crashed store of named memory, the same recovered beneath a snapshot, and a store of
# spaces and pools.
fuzz: $(FUZZ)/store_fuzzer $(COMMAND) $(BUILD)/tests/spaces/with_views/garbage $(BUILD)/tests/store/keepsake
	rm -rf $(FUZZ)/named $(FUZZ)/held $(FUZZ)/segments
	mkdir -p $(FUZZ)/named $(patsubst %,$(FUZZ)/%.corpus,named held segments)
	tar -xf tests/fixtures/format-1.tar.gz -C $(FUZZ)/named
	NVTHREADS_STORE=$(FUZZ)/held NVTHREADS_LOG_SIZE=64K $(BUILD)/tests/store/keepsake write; \
	    $(COMMAND) snapshot $(FUZZ)/held seed && $(COMMAND) recover $(FUZZ)/held
	NVTHREADS_STORE=$(FUZZ)/segments $(BUILD)/tests/spaces/with_views/garbage litter; $(COMMAND) recover $(FUZZ)/segments
	cd $(FUZZ) && for store in named held segments; do \
	    TMPDIR=/dev/shm NVFUZZ_STORE=$$store NVFUZZ_SEED=$$store.corpus/seed ./store_fuzzer $$store.corpus \
	    -max_total_time=$$((($(FUZZ_SECONDS) + 2) / 3)) -timeout=20 -rss_limit_mb=2048 -len_control=0 -print_final_stats=1 || exit; \
	done
