# The checked build's archive and flags. Included by the Makefile.

CHECKED_ARCHIVE := $(BUILD)/lib/libnvthreads-checked.a

# One set serves both compilers. They go with -specs=gcc.specs, which Clang ignores, and in which GCC drops
# Clang's options and adds its own.
CHECKED_OPTIONS := -DNVTHREADS_CHECKED -fsanitize=kernel-address -Wno-unused-command-line-argument \
    $(foreach option,mapping-offset=0x600000000000 stack=0 globals=0 \
    instrumentation-with-call-threshold=-1 force-experiment=1,-mllvm -asan-$(option))
CHECKED_WRAPS := $(shell sed -n 's/^NV_WRAP.[^,]*, \(\w*\),.*/,--wrap=\1/p' src/features/checked/linked/*.cpp | tr -d '\n')
CHECKED_LDFLAGS := -Wl,-u,__asan_handle_no_return$(CHECKED_WRAPS)
# For programs in this tree.
CHECKED_CFLAGS := -specs=$(abspath src/features/checked/gcc.specs) $(CHECKED_OPTIONS)
CHECKED_LIBS := $(CHECKED_LDFLAGS) -L$(abspath $(BUILD)/lib) -lnvthreads-checked

all: $(CHECKED_ARCHIVE)
ARCHIVES += $(CHECKED_ARCHIVE)
TEMPLATE_EDITS += -e 's|@CHECKED_OPTIONS@|$(CHECKED_OPTIONS)|; s|@CHECKED_LDFLAGS@|$(CHECKED_LDFLAGS)|'
TEMPLATE_INPUTS += src/features/checked/rules.mk $(wildcard src/features/checked/linked/*.cpp)

# Its tail calls must not depend on OPT.
$(LINKED_OBJECTS): PROJECT_CXXFLAGS += -O2
$(CHECKED_ARCHIVE): $(LINKED_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^
