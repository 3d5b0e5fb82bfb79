# The programs of tests/files_*test.cpp. All but one know nothing of the library.

MAPPED_PROGRAMS := $(call programs_in,tests/mapped)
test-programs: $(MAPPED_PROGRAMS)

$(BUILD)/tests/mapped/tokyo: private MAPPED_LIBS := -ltokyocabinet
$(BUILD)/tests/mapped/sparse: private MAPPED_LIBS := -llmdb
$(BUILD)/tests/mapped/named: private MAPPED_LIBS = $(LINK_LIBRARY)
$(BUILD)/tests/mapped/named: | $(LIBRARY)

$(BUILD)/tests/mapped/%: tests/mapped/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $< -o $@ -pthread $(MAPPED_LIBS)
