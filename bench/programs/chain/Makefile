SAMPLES := $(file < samples.txt)

.PHONY: all
all: $(SAMPLES:%=third/%)

$(SAMPLES:%=first/%): first/%: raw/%
	cp $< $@

$(SAMPLES:%=second/%): second/%: first/%
	cp $< $@

$(SAMPLES:%=third/%): third/%: second/%
	cp $< $@
