# make            the library, the command and the examples
# make install    into PREFIX (/usr/local), below DESTDIR; make uninstall undoes it
# make deb        a Debian package
# make demo       a real program under the library, then a program killed and recovered
# make test       the test suite
# make test-platforms  the conformance and crash tests on other glibcs and kernels; docs/platforms.md
# make test-features  the test suite without each feature in turn
# make soak       the crash tests at full length
# make fuzz       the fuzzer of the store's parsers
# make bench      the 14 programs in every configuration; docs/benchmarking.md has the other benchmarks
# make lint       formatting, static analysis and the layer check

# Each feature lies in src/features/NAME, with its tests in tests/NAME. This line is all that registers it.
FEATURES := resume checked files readers spaces views ordinary

BUILD := build
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
OPT ?= -O2 -g
# Each new compiler has new warnings, which must not stop a user's build. CI sets WERROR=1.
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE $(OPT) $(WARNINGS) -Iinclude -MMD -MP $(CFLAGS)
PROJECT_CXXFLAGS := -std=c++20 $(OPT) $(WARNINGS) -Iinclude -Isrc -MMD -MP $(CXXFLAGS)

VERSION := $(shell sed -n 's/.*kVersion = "\(.*\)";/\1/p' src/cli/version.h)
# Its number goes up only if programs that were linked earlier would break.
SONAME := libnvthreads.so.1
LIBRARY := $(BUILD)/lib/libnvthreads.so
COMMAND := $(BUILD)/bin/nvthreads
EXPORTS := $(BUILD)/obj/exports.map
LINK_LIBRARY := -L$(BUILD)/lib -lnvthreads -Wl,-rpath,$(abspath $(BUILD)/lib) -pthread

folders_in = $(if $(wildcard $(1)),$(sort $(shell find $(wildcard $(1)) -type d)))
sources_in = $(wildcard $(1)/*.cpp)
# JOIN=all compiles each folder as one file, which is several times quicker from scratch.
ifeq ($(JOIN),all)
units_in = $(filter $(SEPARATE_SOURCES),$(call sources_in,$(1))) \
    $(if $(filter-out $(SEPARATE_SOURCES),$(call sources_in,$(1))),$(1)/joined.cc)
else
units_in = $(call sources_in,$(1))
endif
objects_in = $(patsubst %,$(BUILD)/obj/%.o,$(foreach dir,$(1),$(call units_in,$(dir)) $(wildcard $(dir)/*.S)))
objects_under = $(call objects_in,$(call folders_in,$(1)))
# These have flags of their own, or are linked into the command or the tests too.
WITHOUT_VECTORS := $(addprefix src/,process/gate/fast_path.cpp commit/tracked/noting.cpp heap/quick_check.cpp)
SEPARATE_SOURCES := $(WITHOUT_VECTORS) $(addprefix src/,store/checksum.cpp heap/arena.cpp cli/report.cpp cli/copy.cpp) $(wildcard src/arch/$(ARCH)/wide.cpp preload/*.cpp src/features/*/options.cpp)

# A feature's stored/ reads its part of a store, for the library and the command. Its cli/ is for the command alone, its
# linked/ for the user's program, and its with_NAME/ is built only if that other feature is.
in_features = $(foreach feature,$(FEATURES),src/features/$(feature)$(1))
UNMET_FOLDERS := $(filter-out $(addprefix %/with_,$(FEATURES)),$(wildcard src/features/*/with_*))
folders_of = $(filter-out $(UNMET_FOLDERS),$(foreach dir,$(1),$(call folders_in,$(dir))))
# The layers that know nothing of threads. The command and the unit tests link them too.
CORE_OBJECTS := $(call objects_in,src/arch/$(ARCH)) $(call objects_under,src/os src/config src/store $(call in_features,/stored)) \
    $(patsubst %,$(BUILD)/obj/%.o,src/heap/arena.cpp $(wildcard $(call in_features,/options.cpp)))
COMMAND_OBJECTS := $(call objects_under,src/cli $(call in_features,/cli))
LINKED_OBJECTS := $(call objects_under,$(call in_features,/linked))
RUNTIME_FOLDERS := $(call folders_of,src/arch/$(ARCH) src/process src/snapshot src/commit src/heap src/runtime src/api preload $(call in_features))
RUNTIME_OBJECTS := $(filter-out $(CORE_OBJECTS) $(COMMAND_OBJECTS) $(LINKED_OBJECTS),$(call objects_in,$(RUNTIME_FOLDERS)))
EXAMPLES := $(addprefix $(BUILD)/examples/,bank kmeans migrate tree words \
    $(if $(filter spaces,$(FEATURES)),kv pipeline) $(if $(filter views,$(FEATURES)),signer) \
    $(if $(filter readers,$(FEATURES)),ledger))

.PHONY: FORCE all demo lint format clean
.DELETE_ON_ERROR:
all: $(LIBRARY) $(COMMAND) $(EXAMPLES)

# The runtime needs no C++ library. It keeps unwind tables, because cancellation passes through it, and leaves
# out the stack protector and CET, because it changes stacks and thread pointers under running frames.
RUNTIME_FLAGS := -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
    -fno-threadsafe-statics -fasynchronous-unwind-tables -fno-stack-protector -fcf-protection=none -fno-plt \
    -U_FORTIFY_SOURCE
$(CORE_OBJECTS) $(RUNTIME_OBJECTS) $(LINKED_OBJECTS): private PROJECT_CXXFLAGS += $(RUNTIME_FLAGS)
# System calls and stores preserve the vector registers, and their fast paths do not save them.
FAST_PATH := $(patsubst %,$(BUILD)/obj/%.o,$(WITHOUT_VECTORS))
$(FAST_PATH): PROJECT_CXXFLAGS += -mgeneral-regs-only -O2 -fno-tree-loop-distribute-patterns
# Unoptimised, xxHash would keep its unused calls of malloc.
HASHING := $(patsubst %,$(BUILD)/obj/src/%.cpp.o,store/checksum arch/$(ARCH)/wide)
$(HASHING): private PROJECT_CXXFLAGS += -O2

# Parsing the standard headers would be half of the time that each file takes.
# $(call precompile,NAME,OBJECTS,THEIR FLAGS,HEADERS)
define precompile
$(BUILD)/obj/$(1).h.gch:
	@mkdir -p $$(@D)
	printf '#include <%s>\n' $(4) >$$(basename $$@)
	$$(CXX) $$(PROJECT_CXXFLAGS) $(3) -x c++-header $$(basename $$@) -o $$@
$(2): $(BUILD)/obj/$(1).h.gch
$(2): private PROJECT_CXXFLAGS += -include $(BUILD)/obj/$(1).h
endef
COMMON_HEADERS := algorithm array atomic bit chrono cstring optional span string_view utility
$(eval $(call precompile,runtime,$(filter-out $(FAST_PATH) $(HASHING) %.S.o,$(CORE_OBJECTS) $(RUNTIME_OBJECTS)),$(RUNTIME_FLAGS),$(COMMON_HEADERS)))
$(eval $(call precompile,command,$(COMMAND_OBJECTS),,$(COMMON_HEADERS) filesystem functional iostream map memory vector))

$(BUILD)/obj/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) -c $< -o $@

# $(call update_list,FORMAT,WORDS) leaves the target's time alone if it has them already.
update_list = mkdir -p $(@D) && { printf $(1) $(2) | cmp -s - $@ || printf $(1) $(2) >$@; }

$(BUILD)/obj/%/joined.cc: FORCE
	@$(call update_list,'#include "%s"\n',$(filter-out $(SEPARATE_SOURCES),$(call sources_in,$*)))
.PRECIOUS: $(BUILD)/obj/%/joined.cc
$(BUILD)/obj/%/joined.cc.o: $(BUILD)/obj/%/joined.cc
	$(CXX) $(PROJECT_CXXFLAGS) -iquote . -Wno-subobject-linkage -c $< -o $@

$(BUILD)/obj/%.S.o: %.S
	@mkdir -p $(@D)
	$(CC) -Isrc -MMD -MP -c $< -o $@

$(EXPORTS): preload/exports.map $(wildcard $(addsuffix /exports,$(RUNTIME_FOLDERS))) Makefile
	@mkdir -p $(@D)
	sed $(patsubst %,-e '/global:/r %',$(filter %/exports,$^)) $< >$@

$(BUILD)/lib/$(SONAME): $(RUNTIME_OBJECTS) $(CORE_OBJECTS) $(EXPORTS) preload/interposed.ld src/os/state.ld
	@mkdir -p $(@D)
	$(CC) -shared -o $@ $(RUNTIME_OBJECTS) $(CORE_OBJECTS) preload/interposed.ld \
	    -Wl,-soname,$(SONAME),-z,now,-z,defs,-z,nodelete \
	    -Wl,--version-script=$(EXPORTS),-T,src/os/state.ld $(LDFLAGS)

$(LIBRARY): $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(COMMAND): $(COMMAND_OBJECTS) $(CORE_OBJECTS) Makefile
	@mkdir -p $(@D)
	$(CXX) -o $@ $(filter %.o,$^) $(LDFLAGS)

$(BUILD)/examples/%: examples/%.c | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ $(LINK_LIBRARY) $(EXAMPLE_LIBS)

$(BUILD)/examples/signer: private EXAMPLE_LIBS := -lcrypto

$(BUILD)/examples/%: examples/%.cpp | $(LIBRARY)
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) $< -o $@ $(LINK_LIBRARY)

demo: all
	scripts/demo

lint:
	scripts/lint

format:
	scripts/lint --fix

clean:
	rm -rf $(BUILD)

include $(wildcard $(call in_features,/rules.mk)) scripts/package/rules.mk
-include tests/rules.mk examples/mpi/rules.mk bench/rules.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
