# The programs that are run as jobs know nothing of the library, but for two.

$(BUILD)/tests/resume/%: private PROGRAM_LIBRARY :=
$(BUILD)/tests/resume/%: private PROGRAM_FLAGS := -lm
$(BUILD)/tests/resume/control/syncing: private PROGRAM_LIBRARY = $(LINK_LIBRARY)
$(BUILD)/tests/resume/control/aborting: private PROGRAM_LIBRARY = $(LINK_LIBRARY)
$(BUILD)/tests/resume/killed/openmp: private PROGRAM_FLAGS += -fopenmp
