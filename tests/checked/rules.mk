# The same bugs in production, in the checked build and under AddressSanitizer, which can collide with a
# position-independent program.
BUGS := $(addprefix $(BUILD)/tests/checked/,plain checked sanitized)
CHECKED_PROGRAMS := $(addprefix $(BUILD)/tests/checked/,checked correct dangling)
test-programs: $(BUGS) $(CHECKED_PROGRAMS)
$(BUGS): tests/checked/bugs.c
$(BUILD)/tests/checked/correct: tests/checked/correct.c
$(BUILD)/tests/checked/dangling: tests/checked/dangling.c
$(CHECKED_PROGRAMS): $(CHECKED_ARCHIVE) $(PKG_CONFIG_FILES)
$(CHECKED_PROGRAMS): private BUG_FLAGS = $$(pkg-config --cflags --libs $(BUILD)/lib/pkgconfig/nvthreads-checked.pc)
$(BUILD)/tests/checked/plain: private BUG_FLAGS = $(LINK_LIBRARY)
$(BUILD)/tests/checked/sanitized: private BUG_FLAGS = -DIN_MALLOC -DNVTHREADS_CHECKED -fsanitize=address -no-pie -pthread
$(sort $(BUGS) $(CHECKED_PROGRAMS)): $(FEATURE_LIST) | $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(if $(filter spaces,$(FEATURES)),,-DWITHOUT_SPACES) $(firstword $(filter %.c,$^)) -o $@ $(BUG_FLAGS)
