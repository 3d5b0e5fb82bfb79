# The program that records jobs for job_cuts_test.cpp.

RECORDER := $(BUILD)/tests/resume/power_cuts/record
RECORDER_OBJECTS := $(call objects_in,tests/resume/power_cuts/recorder) $(BUILD)/obj/tests/resume/power_cuts/operation.cpp.o
test-programs: $(RECORDER)

$(RECORDER): $(RECORDER_OBJECTS)
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ -lseccomp $(LDFLAGS)

$(filter-out $(TEST_OBJECTS),$(RECORDER_OBJECTS)): private PROJECT_CXXFLAGS += $(TEST_FLAGS)
