# The program that records jobs for tests/job_cuts/job_cuts_test.cpp.

RECORDER := $(BUILD)/tests/job_cuts/record
test-programs: $(RECORDER)

$(RECORDER): $(call objects_in,tests/job_cuts/recorder) $(BUILD)/obj/tests/job_cuts/operation.cpp.o
	@mkdir -p $(@D)
	$(CXX) -o $@ $^ -lseccomp $(LDFLAGS)

$(call objects_in,tests/job_cuts/recorder): private PROJECT_CXXFLAGS += $(TEST_FLAGS)
