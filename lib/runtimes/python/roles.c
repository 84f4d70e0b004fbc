#include "runtimes/python/roles.h"

#include <fnmatch.h>

#include "base/text.h"

#define EVALUATOR "_PyEval_EvalFrameDefault"
#define MAX_CACHED 8192

// A name that is missing here costs only a needless frame. The compiler's suffixes, such as
// ".cold" and ".lto_priv.0", are not compared.
static const char *const glue[] = {
	"_PyEval_Eval*",
	"_PyEval_Vector",
	"_PyEval_Frame*",
	"_PyEvalFrame*",
	"PyEval_Eval*",
	"PyEval_Call*",
	"_TAIL_CALL_*",
	"Py*Vectorcall*",
	"_Py*Vector[Cc]all*",
	"cfunction_vectorcall*",
	"method_vectorcall*",
	"vectorcall_*",
	"_Py*Call*_StackRef*",
	"PyObject_Call",
	"PyObject_Call[MNO]*",
	"PyObject_CallFunction*",
	"_PyObject_Call*",
	"_PyObject_FastCall*",
	"_PyObject_MakeTpCall",
	"PyCFunction_Call",
	"cfunction_call",
	"call_function",
	"call_method",
	"call_unbound*",
	"call_attribute",
	"callmethod",
	"do_call_core",
	"function_code_fastcall",
	"object_vacall",
	"trace_call_function",
	"type_call",
	"slot_[a-z][a-z]_*",
	"_Py_slot_tp_*",
	"gen_send*",
	"gen_iternext",
	"_PyGen_Send",
	"PyGen_am_send",
	"PyIter_Send",
};

// Once the evaluator has specialised an instruction, it often calls the special method directly.
static const char *const operators[] = {
	"PyObject_[GS]etAttr*", "PyObject_Generic[GS]etAttr", "_PyObject_Generic[GS]etAttr*",
	"_PyObject_GetMethod*", "PyObject_[GS]etItem",	      "property_descr_[gs]et",
};

static bool matches(const char *const *patterns, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

static enum python_role find_role(const char *name)
{
	char stem[64];
	text_copy(stem, sizeof(stem), name);
	stem[strcspn(stem, ".")] = 0;
	if (strcmp(stem, EVALUATOR) == 0)
		return PYTHON_EVALUATOR;
	if (matches(glue, ARRAY_SIZE(glue), stem))
		return PYTHON_GLUE;
	return matches(operators, ARRAY_SIZE(operators), stem) ? PYTHON_OPERATOR : PYTHON_WORKER;
}

enum python_role python_role(struct map *cache, const char *name, size_t length)
{
	uint64_t key = hash_bytes(name, length);
	enum python_role role = (enum python_role)map_get(cache, key);
	if (role)
		return role;
	if (cache->count >= MAX_CACHED)
		map_deinit(cache);
	role = find_role(name);
	map_put(cache, key, role);
	return role;
}
