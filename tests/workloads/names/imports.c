// Calls through every kind of stub. It needs no C library, so that it can be built for any machine.
int first(void), second(void), address_taken(void);
long use(void);

static int plain(void)
{
	return 1;
}

__attribute__((used)) static int (*resolve(void))(void)
{
	return plain;
}

__attribute__((visibility("hidden"), ifunc("resolve"))) int chosen(void);

long use(void)
{
	return first() + second() + address_taken() + chosen() + (long)address_taken;
}
