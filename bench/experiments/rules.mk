# The experiments; see docs/experiments.md. Included by bench/rules.mk.

EXPERIMENT_DIR := $(BUILD)/bench/experiments
experiment_objects = $(patsubst %,$(BUILD)/obj/bench/experiments/%.o,$(1))

# A program is called WORK-MEMORY, and is linked from those two parts, and from a third if its rule names one.
# A work is programs/WORK.c, unless it is listed here.
EXPERIMENT_WORK_array := programs/updates tables/array
EXPERIMENT_WORK_hash := programs/updates tables/hash
EXPERIMENT_WORK_btree := programs/updates tables/btree
EXPERIMENT_WORK_apart := programs/apart tables/array
EXPERIMENT_WORK_ycsb_hash := programs/ycsb tables/hash
EXPERIMENT_WORK_ycsb_btree := programs/ycsb tables/btree
EXPERIMENT_LIBS_ycsb_hash := -lm
EXPERIMENT_LIBS_ycsb_btree := -lm
EXPERIMENT_LIBS_tokyo := -ltokyocabinet
EXPERIMENT_LIBS_nvthreads := $(LINK_LIBRARY)
EXPERIMENT_LIBS_declared := $(LINK_LIBRARY)
EXPERIMENT_LIBS_pmemobj := -lpmemobj

# $(call experiment_program,NAME,OBJECTS AND ARCHIVES,LIBRARIES)
define experiment_program
EXPERIMENT_PROGRAMS += $(EXPERIMENT_DIR)/$(1)
$(EXPERIMENT_DIR)/$(1): private EXPERIMENT_LIBS := $(3)
$(EXPERIMENT_DIR)/$(1): $(2) $(if $(filter -lnvthreads,$(3)),| $(LIBRARY))
	@mkdir -p $$(@D)
	$$(CC) -o $$@ $$^ $$(EXPERIMENT_LIBS) -pthread $$(LDFLAGS)
endef
experiment_parts = $(or $(EXPERIMENT_WORK_$(work)),programs/$(work)) memory/$(memory) $(1)
# $(call experiment_programs,WORKS,MEMORIES[,THIRD PART])
experiment_programs = $(foreach work,$(1),$(foreach memory,$(2),$(eval $(call experiment_program,$(work)-$(memory), \
    $(call experiment_objects,$(addsuffix .c,$(call experiment_parts,$(3)))) $(BENCH_COMMON), \
    $(EXPERIMENT_LIBS_$(memory)) $(EXPERIMENT_LIBS_$(work))))))
# WORK-MEMORY-checked is the same sources, with the flags of the checked build.
checked_programs = $(foreach work,$(1),$(foreach memory,$(2),$(eval $(call experiment_program,$(work)-$(memory)-checked, \
    $(call experiment_objects,$(addsuffix .checked,$(call experiment_parts))) $(BENCH_CHECKED_COMMON), \
    $(CHECKED_LIBS) $(LINK_LIBRARY) $(EXPERIMENT_LIBS_$(work))))))

$(call experiment_objects,memory/declared.c memory/declared.checked): bench/experiments/memory/nvthreads.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(if $(filter %.checked.o,$@),$(CHECKED_CFLAGS)) -DDECLARE_WRITES=1 -c $< -o $@

$(call experiment_objects,tables/nv_map.cpp): bench/experiments/tables/std_map.cpp
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) -DNV_MAP -c $< -o $@

EXPERIMENTS := headline density delay pagerank recovery tokyo peers updates safety scale
$(call experiment_programs,density pagerank kmeans tokyo apart,native nvthreads)
$(call experiment_programs,array hash btree,native nvthreads declared pmemobj)
$(call experiment_programs,ycsb_hash ycsb_btree,native nvthreads declared)
$(call experiment_programs,grow,nvthreads)
$(eval $(call experiment_program,btree-lmdb,$(call experiment_objects,programs/updates.c tables/lmdb.c) $(BENCH_COMMON),-llmdb))
$(eval $(call experiment_program,shared_writes,$(call experiment_objects,programs/shared_writes.c) $(BENCH_COMMON),-lZydis))
map_program = $(call experiment_program,map-$(1), \
    $(call experiment_objects,programs/updates.c tables/$(2).cpp memory/$(1).c) $(BENCH_COMMON),$(EXPERIMENT_LIBS_$(1)) -lstdc++)
$(eval $(call map_program,native,std_map))
$(eval $(call map_program,nvthreads,nv_map))

EXPERIMENTS += $(filter resume files,$(FEATURES))

ifneq ($(filter resume,$(FEATURES)),)
EXPERIMENTS += jobs
$(call experiment_programs,churn,native)
endif

ifneq ($(filter views,$(FEATURES)),)
EXPERIMENTS += memcached
$(call experiment_programs,client,native)
endif

ifneq ($(filter spaces,$(FEATURES)),)
EXPERIMENTS += spaces pools
$(call experiment_programs,gups stream reload,native,spaces/native)
$(call experiment_programs,gups stream reload,declared,spaces/petamem)
$(call experiment_programs,attach kv,native,spaces/native_pool)
$(call experiment_programs,attach kv,declared)
$(call experiment_programs,kv,nvthreads)
endif

ifneq ($(filter readers,$(FEATURES)),)
EXPERIMENTS += snapshots
$(call experiment_programs,watched,nvthreads)
endif

ifneq ($(filter checked,$(FEATURES)),)
$(call checked_programs,ycsb_hash ycsb_btree,nvthreads declared)
$(filter %-checked,$(EXPERIMENT_PROGRAMS)): | $(CHECKED_ARCHIVE)
endif

.PHONY: experiment-programs $(EXPERIMENTS:%=bench-%)
experiment-programs: $(LIBRARY) $(EXPERIMENT_PROGRAMS) $(BENCH_FEATURES)

$(EXPERIMENTS:%=bench-%): bench-%: $(LIBRARY) $(BENCH_FEATURES)
	$(call run_benchmark,$*)

# Each builds only what it runs, so that it needs no other experiment's libraries.
experiment_needs = $(eval $(filter bench-$(1),$(EXPERIMENTS:%=bench-%)): \
    $(filter $(addprefix $(EXPERIMENT_DIR)/,$(2)),$(EXPERIMENT_PROGRAMS)) $(3))
$(call experiment_needs,headline,array-% hash-% btree-% map-% apart-% shared_writes gups-% grow-%,bench-suite)
$(call experiment_needs,density,density-%)
$(call experiment_needs,delay,array-native array-nvthreads density-% pagerank-%)
$(call experiment_needs,pagerank,pagerank-%)
$(call experiment_needs,recovery,kmeans-%)
$(call experiment_needs,resume,kmeans-native)
$(call experiment_needs,jobs,churn-native)
$(call experiment_needs,tokyo,tokyo-%)
$(call experiment_needs,peers,array-% hash-% btree-%)
$(call experiment_needs,updates,array-% hash-% btree-pmemobj btree-nvthreads map-% apart-% shared_writes)
$(call experiment_needs,memcached,client-%)
$(call experiment_needs,spaces,gups-% stream-% reload-%)
$(call experiment_needs,pools,attach-% kv-%)
$(call experiment_needs,safety,ycsb_%)
$(call experiment_needs,scale,grow-%)
$(call experiment_needs,snapshots,grow-% watched-%,$(COMMAND))
$(call experiment_needs,files,,$(COMMAND) $(BUILD)/tests/files/tokyo)
