# The programs that are run as jobs know nothing of the library, but for those that call nvsync and the like.

$(BUILD)/tests/resume/%: private PROGRAM_LIBRARY :=
$(BUILD)/tests/resume/%: private PROGRAM_FLAGS := -lm
$(addprefix $(BUILD)/tests/resume/control/,aborting epochs syncing): private PROGRAM_LIBRARY = $(LINK_LIBRARY)
$(BUILD)/tests/resume/killed/openmp: private PROGRAM_FLAGS += -fopenmp

$(TEST_BINARY): $(BUILD)/obj/src/features/resume/progress_line.cpp.o
