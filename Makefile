# make            the library, the command and the examples
# make install    into PREFIX (/usr/local), below DESTDIR; make uninstall undoes it
# make deb        a Debian package
# make demo       a real program under the library, then a program killed and recovered
# make test       the test suite
# make test-platforms  the conformance and crash tests on other glibcs and kernels; docs/platforms.md
# make soak       the crash tests at full length
# make fuzz       the fuzzer of the store's parsers
# make bench      the 14 programs in every configuration; docs/benchmarking.md has the other benchmarks
# make lint       formatting, static analysis and the layer check

BUILD := build
OPT ?= -O2 -g
# Each new compiler has new warnings, which must not stop a user's build. CI sets WERROR=1.
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
PROJECT_CFLAGS := -std=gnu11 -D_GNU_SOURCE $(OPT) $(WARNINGS) -Iinclude -MMD -MP $(CFLAGS)
PROJECT_CXXFLAGS := -std=c++20 $(OPT) $(WARNINGS) -Iinclude -Isrc -MMD -MP $(CXXFLAGS)

VERSION := $(shell sed -n 's/.*kVersion = "\(.*\)";/\1/p' src/tool/version.h)
# Its number goes up only if programs that were linked earlier would break.
SONAME := libnvthreads.so.1
LIBRARY := $(BUILD)/lib/libnvthreads.so
ALIAS := $(BUILD)/lib/nvthreads/alias.so
COMMAND := $(BUILD)/bin/nvthreads
# The layers that know nothing of threads. The command and the unit tests link them too.
CORE := $(BUILD)/lib/libnvcore.a
LINK_LIBRARY := -L$(BUILD)/lib -lnvthreads -Wl,-rpath,$(abspath $(BUILD)/lib) -pthread

objects_in = $(patsubst %,$(BUILD)/obj/%.o,$(wildcard $(foreach dir,$(1),$(dir)/*.cpp $(dir)/*.S)))
CORE_OBJECTS := $(call objects_in,src/os src/config src/store)
COMMAND_OBJECTS := $(call objects_in,src/tool) \
    $(patsubst %,$(BUILD)/obj/src/%.cpp.o,heap/arena files/claim files/recovery files/stored_copy files/write_back)
RUNTIME_OBJECTS := $(call objects_in,src/process src/process/* src/commit src/heap src/views src/spaces \
    src/files src/resume src/checked src/api preload)
LINKED_OBJECTS := $(call objects_in,src/checked/linked)
EXAMPLES := $(addprefix $(BUILD)/,$(basename $(wildcard examples/*.c examples/*.cpp)))

.PHONY: all demo lint format clean
.DELETE_ON_ERROR:
all: $(LIBRARY) $(COMMAND) $(EXAMPLES)

# The runtime needs no C++ library. It keeps unwind tables, because cancellation passes through it, and leaves
# out the stack protector and CET, because it changes stacks and thread pointers under running frames.
RUNTIME_FLAGS := -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
    -fno-threadsafe-statics -fasynchronous-unwind-tables -fno-stack-protector -fcf-protection=none -fno-plt \
    -U_FORTIFY_SOURCE
$(CORE_OBJECTS) $(RUNTIME_OBJECTS) $(LINKED_OBJECTS): private PROJECT_CXXFLAGS += $(RUNTIME_FLAGS)
# A system call preserves the vector registers, and the gate's fast path does not save them.
FAST_PATH := $(BUILD)/obj/src/process/gate/fast_path.cpp.o
$(FAST_PATH): PROJECT_CXXFLAGS += -mgeneral-regs-only -O2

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
$(eval $(call precompile,runtime,$(filter-out $(FAST_PATH) %.S.o,$(CORE_OBJECTS) $(RUNTIME_OBJECTS)),$(RUNTIME_FLAGS),$(COMMON_HEADERS)))
$(eval $(call precompile,command,$(filter-out $(RUNTIME_OBJECTS),$(COMMAND_OBJECTS)),,$(COMMON_HEADERS) filesystem functional iostream map memory vector))

$(BUILD)/obj/%.cpp.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(PROJECT_CXXFLAGS) -c $< -o $@

$(BUILD)/obj/%.S.o: %.S
	@mkdir -p $(@D)
	$(CC) -Isrc -MMD -MP -c $< -o $@

$(CORE): $(CORE_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/lib/$(SONAME): $(RUNTIME_OBJECTS) $(CORE) preload/exports.map preload/interposed.ld src/process/per_thread.ld
	$(CC) -shared -o $@ $(RUNTIME_OBJECTS) $(CORE) preload/interposed.ld \
	    -Wl,-soname,$(SONAME),-z,now,-z,defs,-z,nodelete \
	    -Wl,--version-script=preload/exports.map,-T,src/process/per_thread.ld $(LDFLAGS)

$(LIBRARY): $(BUILD)/lib/$(SONAME) | $(ALIAS)
	ln -sf $(SONAME) $@

# See src/config/alias.h. The loader checks that it has the library's versions.
$(ALIAS): preload/exports.map
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -o $@ -x c /dev/null -Wl,-soname,libnvthreads.so,--version-script=$<,--undefined-version

$(COMMAND): $(COMMAND_OBJECTS) $(CORE)
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ $(LDFLAGS)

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

include src/checked/flags.mk scripts/package/rules.mk
-include tests/rules.mk examples/mpi/rules.mk bench/rules.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
