# Copy this folder anywhere. It needs only the folder that holds perfsnap/plugin.h:
#     make INCLUDE=/path/to/perfsnap/include

INCLUDE ?= ../../include
CFLAGS ?= -O2 -Wall -Wextra
PREFIX ?= /usr/local

sensor.so: sensor.c
	$(CC) $(CFLAGS) -I$(INCLUDE) -shared -fPIC -fvisibility=hidden $< -o $@

.PHONY: install clean

install: sensor.so
	install -d -m 755 $(DESTDIR)$(PREFIX)/lib/perfsnap
	install -m 644 $< $(DESTDIR)$(PREFIX)/lib/perfsnap

clean:
	rm -f sensor.so
