# All programs but one know nothing of the library.

$(filter-out %/named,$(filter $(BUILD)/tests/files/%,$(TEST_PROGRAMS))): private PROGRAM_LIBRARY :=
$(BUILD)/tests/files/tokyo: private PROGRAM_FLAGS := -ltokyocabinet
$(BUILD)/tests/files/sparse: private PROGRAM_FLAGS := -llmdb
