# Reads texts of --help, as lib/base/options_help.c writes them, each after a line "@page [COMMAND]".
# Pages count from 1, which is the program's own. For page p it fills in:
#   command[p]                    "" for the first
#   usage[p, 1..usages[p]]        the lines of the synopsis
#   before[p], after[p]           the prose around the flags
#   flag[p, 1..flags[p]]          without dashes; and with it letter, value and help
# and summary[COMMAND] from the first page's list.

function trim(text) {
	gsub(/^ +| +$/, "", text)
	return text
}

/^@page/ {
	command[++pages] = $2
	in_usage = 1
	next
}

in_usage && /^$/ {
	in_usage = 0
	next
}

in_usage {
	sub(/^Usage:/, "")
	usage[pages, ++usages[pages]] = trim($0)
	next
}

/^  -/ {
	n = ++flags[pages]
	line = trim($0)
	if (gap = index(line, "  ")) {
		help[pages, n] = trim(substr(line, gap))
		line = substr(line, 1, gap - 1)
	}
	if (line !~ /^--/) {
		letter[pages, n] = substr(line, 2, 1)
		line = substr(line, 5)
	}
	gap = index(line " ", " ")
	flag[pages, n] = substr(line, 3, gap - 3)
	value[pages, n] = substr(line, gap + 1)
	next
}

/^    / && flags[pages] {
	help[pages, flags[pages]] = trim(help[pages, flags[pages]] " " trim($0))
	next
}

pages == 1 && /^  [a-z][a-z-]*  / {
	summary[$1] = trim(substr($0, length($1) + 3))
	next
}

flags[pages] {
	after[pages] = after[pages] $0 "\n"
	next
}

{
	before[pages] = before[pages] $0 "\n"
}
