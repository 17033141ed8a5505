# Installing and packing. The Makefile includes this.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*HPF_VERSION "\(.*\)"/\1/p' base/process.h)
ROOT = $(DESTDIR)$(PREFIX)
COMPLETIONS = $(ROOT)/share/bash-completion/completions
MAN_PAGES = $(PROGRAMS:%=$(BUILD)/man/hpf-%.1)
# Only the user knows which Python has Keras, so the module is left where that one's pip can take it.
PYTHON_PACKAGE = LICENSE pyproject.toml $(shell find python -name '*.py' -o -name py.typed)

# The examples stand beside the manual, which links to them, and in share/hpf, since small systems omit share/doc.
install_files = for f in $$(find $2 -type f ! -name '*.pyc'); do \
	install -D -m $$(test -x $$f && echo 755 || echo 644) $$f '$(ROOT)/$1'/$$f || exit; done

.PHONY: install uninstall dist deb

$(BUILD)/man/%.1: $(BUILD)/bin/% packaging/make-man
	@mkdir -p $(@D)
	@packaging/make-man $< >$@

ifeq ($(DEPS)$(wildcard deps/conda-meta),$(CURDIR)/depsdeps/conda-meta)
# Libraries within the checkout would go with it, so the installed programs get their own.
install:
	@test -z '$(DESTDIR)' || { echo 'With DESTDIR, pass DEPS=FOLDER to deps and install.' >&2; exit 1; }
	PATH='$(USER_PATH)' $(MAKE) deps install FROM=conda DEPS='$(PREFIX)/lib/hpf' BUILD='$(BUILD)/installed'
else
install: $(BINARIES) $(MAN_PAGES)
	install -D -t '$(ROOT)/bin' $(BINARIES)
	install -D -m 644 -t '$(ROOT)/share/man/man1' $(MAN_PAGES)
	for p in $(PROGRAMS); do install -D -m 644 packaging/completion.bash '$(COMPLETIONS)'/hpf-$$p; done
	$(call install_files,share/doc/hpf,README.md CHANGELOG.md LICENSE experiments/README.md docs examples)
	$(call install_files,share/hpf,$(PYTHON_PACKAGE) examples)
endif

uninstall:
	for p in $(PROGRAMS); do \
	    rm -f '$(ROOT)'/bin/hpf-$$p '$(ROOT)'/share/man/man1/hpf-$$p.1 '$(COMPLETIONS)'/hpf-$$p; done
	rm -rf '$(ROOT)/share/doc/hpf' '$(ROOT)/share/hpf' '$(ROOT)/lib/hpf'

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=hpf-$(VERSION)/ -o $(BUILD)/hpf-$(VERSION).tar.gz HEAD

deb: $(BINARIES) $(MAN_PAGES)
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb PREFIX=/usr
	packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)
