# The checked build's archive and flags, and the files for pkg-config. Included by the Makefile.

CHECKED_ARCHIVE := $(BUILD)/lib/libnvthreads-checked.a
PKG_CONFIG_FILES := $(BUILD)/lib/pkgconfig/nvthreads.pc $(BUILD)/lib/pkgconfig/nvthreads-checked.pc

# One set serves both compilers. Clang ignores the specs, in which GCC drops Clang's options and adds its own.
CHECKED_CFLAGS := -DNVTHREADS_CHECKED -fsanitize=kernel-address -specs=$(abspath src/checked/gcc.specs) \
    -Wno-unused-command-line-argument $(foreach option,mapping-offset=0x600000000000 stack=0 globals=0 \
    instrumentation-with-call-threshold=-1 force-experiment=1,-mllvm -asan-$(option))
CHECKED_WRAPS := $(shell sed -n 's/^NV_WRAP.[^,]*, \(\w*\),.*/,--wrap=\1/p' src/checked/linked/*.cpp | tr -d '\n')
CHECKED_LIBS := -Wl,-u,__asan_handle_no_return$(CHECKED_WRAPS) -L$(abspath $(BUILD)/lib) -lnvthreads-checked

all: $(CHECKED_ARCHIVE) $(PKG_CONFIG_FILES)

# Its tail calls must not depend on OPT.
$(LINKED_OBJECTS): PROJECT_CXXFLAGS += -O2
$(CHECKED_ARCHIVE): $(LINKED_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

%/nvthreads.pc: DESCRIPTION := Threads whose memory survives a crash
%/nvthreads-checked.pc: DESCRIPTION := NVthreads, with every access to persistent memory checked
%/nvthreads-checked.pc: MORE_CFLAGS := $(CHECKED_CFLAGS)
%/nvthreads-checked.pc: MORE_LIBS := $(CHECKED_LIBS)
$(PKG_CONFIG_FILES): src/checked/flags.mk $(wildcard src/checked/linked/*.cpp)
	@mkdir -p $(@D)
	printf '%s\n' 'Name: $(basename $(@F))' 'Description: $(DESCRIPTION)' 'Version: 1' \
	    'Cflags: -I$(abspath include) $(MORE_CFLAGS)' \
	    'Libs: $(MORE_LIBS) $(subst -L$(BUILD)/lib,-L$(abspath $(BUILD)/lib),$(LINK_LIBRARY))' >$@
