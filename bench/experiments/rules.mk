# The paper's other experiments, libpmemobj and LMDB, views, spaces, pools and safety. Included by bench/rules.mk.

EXPERIMENTS := density delay pagerank recovery resume tokyo peers memcached spaces pools safety
EXPERIMENT_DIR := $(BUILD)/bench/experiments
experiment_objects = $(patsubst %,$(BUILD)/obj/bench/experiments/%.c.o,$(1))

# A program is called WORK-MEMORY, and is linked from those two parts, and from a third if its rule names one.
EXPERIMENT_WORK_density := programs/density
EXPERIMENT_WORK_pagerank := programs/pagerank
EXPERIMENT_WORK_kmeans := programs/kmeans
EXPERIMENT_WORK_tokyo := programs/tokyo
EXPERIMENT_WORK_client := programs/client
EXPERIMENT_WORK_array := programs/updates tables/array
EXPERIMENT_WORK_hash := programs/updates tables/hash
EXPERIMENT_WORK_btree := programs/updates tables/btree
EXPERIMENT_WORK_gups := programs/gups
EXPERIMENT_WORK_stream := programs/stream
EXPERIMENT_WORK_reload := programs/reload
EXPERIMENT_WORK_attach := programs/attach
EXPERIMENT_WORK_kv := programs/kv
EXPERIMENT_WORK_ycsb_hash := programs/ycsb tables/hash
EXPERIMENT_WORK_ycsb_btree := programs/ycsb tables/btree
EXPERIMENT_LIBS_ycsb_hash := -lm
EXPERIMENT_LIBS_ycsb_btree := -lm
EXPERIMENT_LIBS_tokyo := -ltokyocabinet
EXPERIMENT_LIBS_nvthreads := $(LINK_LIBRARY)
EXPERIMENT_LIBS_declared := $(LINK_LIBRARY)
EXPERIMENT_LIBS_pmemobj := -lpmemobj
EXPERIMENT_COMMON := common/support common/timing

define experiment_program
EXPERIMENT_PROGRAMS += $(EXPERIMENT_DIR)/$(1)-$(2)
$(EXPERIMENT_DIR)/$(1)-$(2): $(call experiment_objects,$(EXPERIMENT_WORK_$(1)) memory/$(2) $(3) $(EXPERIMENT_COMMON)) \
    $(if $(filter nvthreads declared,$(2)),| $(LIBRARY))
	@mkdir -p $$(@D)
	$$(CC) -o $$@ $$^ $$(EXPERIMENT_LIBS_$(2)) $$(EXPERIMENT_LIBS_$(1)) -pthread $$(LDFLAGS)
endef
experiment_programs = $(foreach work,$(1),$(foreach memory,$(2),$(eval $(call experiment_program,$(work),$(memory),$(3)))))

EXPERIMENT_PROGRAMS := $(EXPERIMENT_DIR)/btree-lmdb
$(call experiment_programs,density pagerank kmeans tokyo,native nvthreads)
$(call experiment_programs,array hash btree,native nvthreads declared pmemobj)
$(call experiment_programs,client,native)
$(call experiment_programs,gups stream reload,native,spaces/native)
$(call experiment_programs,gups stream reload,declared,spaces/petamem)
$(call experiment_programs,attach kv,native,pools/native)
$(call experiment_programs,attach kv,declared)
$(call experiment_programs,kv,nvthreads)
$(call experiment_programs,ycsb_hash ycsb_btree,native nvthreads declared)

# WORK-MEMORY-checked is the same sources, with the flags of the checked build.
define checked_program
EXPERIMENT_PROGRAMS += $(EXPERIMENT_DIR)/$(1)-$(2)-checked
$(EXPERIMENT_DIR)/$(1)-$(2)-checked: \
    $(call experiment_objects,$(addprefix checked/,$(EXPERIMENT_WORK_$(1)) memory/$(2) $(EXPERIMENT_COMMON))) | $(LIBRARY) $(CHECKED_ARCHIVE)
	@mkdir -p $$(@D)
	$$(CC) -o $$@ $$^ $$(CHECKED_LIBS) $$(LINK_LIBRARY) $$(EXPERIMENT_LIBS_$(1)) $$(LDFLAGS)
endef
$(foreach work,ycsb_hash ycsb_btree,$(foreach memory,nvthreads declared,$(eval $(call checked_program,$(work),$(memory)))))

$(EXPERIMENT_DIR)/btree-lmdb: $(call experiment_objects,programs/updates tables/lmdb $(EXPERIMENT_COMMON))
	@mkdir -p $(@D)
	$(CC) -o $@ $^ -llmdb -pthread $(LDFLAGS)

$(BUILD)/obj/bench/experiments/%.c.o: bench/experiments/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -c $< -o $@

$(call experiment_objects,checked/%): PROJECT_CFLAGS += $(CHECKED_CFLAGS)
$(call experiment_objects,checked/%): bench/experiments/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -c $< -o $@

$(call experiment_objects,memory/declared checked/memory/declared): bench/experiments/memory/nvthreads.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -DDECLARE_WRITES=1 -c $< -o $@

.PHONY: experiment-programs $(EXPERIMENTS:%=bench-%)
experiment-programs: $(LIBRARY) $(EXPERIMENT_PROGRAMS)
test-programs: experiment-programs

# Each builds only what it runs, so that it needs no other experiment's libraries.
experiment_binaries = $(filter $(addprefix $(EXPERIMENT_DIR)/,$(1)),$(EXPERIMENT_PROGRAMS))
bench-density: $(call experiment_binaries,density-%)
bench-delay: $(call experiment_binaries,array-native array-nvthreads density-% pagerank-%)
bench-pagerank: $(call experiment_binaries,pagerank-%)
bench-recovery: $(call experiment_binaries,kmeans-%)
bench-resume: $(LIBRARY) $(call experiment_binaries,kmeans-native)
bench-tokyo: $(call experiment_binaries,tokyo-%)
bench-peers: $(call experiment_binaries,array-% hash-% btree-%)
bench-memcached: $(LIBRARY) $(call experiment_binaries,client-%)
bench-spaces: $(call experiment_binaries,gups-% stream-% reload-%)
bench-pools: $(call experiment_binaries,attach-% kv-%)
bench-safety: $(call experiment_binaries,ycsb_%)

$(EXPERIMENTS:%=bench-%): bench-%:
	@bench/experiments/run $* --build $(BUILD) $(BENCH_FLAGS)
