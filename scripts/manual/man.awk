# Writes a manual page for each page that read.awk has read.

BEGIN {
	purpose["perfsnap"] = "record, fetch, convert and compare profiles"
	purpose["perfsnap-hook"] = "profile from start to stop, for a benchmark harness"
	purpose["perfsnap-agent"] = "profile every CPU and GPU of this machine, continuously"
	purpose["perfsnap-collector"] = "store profiles, and serve their flame graphs"
	daemon = program ~ /-(agent|collector)$/
	section = daemon ? 8 : 1
}

function roff(text,    i, c, out) {
	for (i = 1; i <= length(text); i++) {
		c = substr(text, i, 1)
		out = out (c == "\\" ? "\\e" : c == "-" ? "\\-" : c == "'" ? "\\(aq" : \
			   c == "`" ? "\\(ga" : c == "\"" ? "\\(dq" : c == "~" ? "\\(ti" : c)
	}
	return out ~ /^\./ ? "\\&" out : out
}

function say(text) {
	print text > file
}

function prose(text,    lines, count, i, gap) {
	count = split(text, lines, "\n")
	for (i = 1; i <= count; i++) {
		if (lines[i] == "") {
			gap = said
			continue
		}
		if (gap)
			say(".PP")
		say(roff(lines[i]))
		gap = 0
		said = 1
	}
}

function item(head, text) {
	say(".TP\n" head "\n" roff(text))
}

function write_options(p,    i, head) {
	say(".SH OPTIONS")
	for (i = 1; i <= flags[p]; i++) {
		head = "\\fB" roff((letter[p, i] ? "-" letter[p, i] ", " : "") "--" flag[p, i]) "\\fR"
		item(head (value[p, i] ? " \\fI" roff(value[p, i]) "\\fR" : ""), help[p, i])
	}
	item("\\fB\\-h, \\-\\-help\\fR", "print the flags, and end")
	item("\\fB\\-\\-version\\fR", "print the version, and end")
	said = 1
	prose(after[p])
}

function write_page(p,    name, i) {
	name = program (command[p] ? "-" command[p] : "")
	file = folder "/" name "." section
	say(".TH " toupper(name) " " section " \"\" \"perfsnap " version "\"\n.ad l\n.nh")
	say(".SH NAME\n" name " \\- " roff(command[p] ? summary[command[p]] : purpose[program]))
	say(".SH SYNOPSIS")
	for (i = 1; i <= usages[p]; i++)
		say((i > 1 ? ".br\n" : "") roff(usage[p, i]))
	say(".SH DESCRIPTION")
	said = 0
	prose(before[p])
	if (p == 1 && pages > 1) {
		say(".SH COMMANDS")
		for (i = 2; i <= pages; i++)
			item("\\fB" program "\\-" command[i] "\\fR(1)", summary[command[i]])
	}
	write_options(p)
	say(".SH EXIT STATUS")
	say("Unless said otherwise above: 0 for success, 1 for a failure, and 2 for wrong usage.")
	if (daemon) {
		say(".SH FILES")
		item("\\fI/etc/perfsnap/" substr(program, 10) ".conf\\fR",
		     "the settings of " program ".service")
	}
	say(".SH SEE ALSO")
	say("\\fBperfsnap\\fR(1), \\fBperfsnap\\-agent\\fR(8), \\fBperfsnap\\-collector\\fR(8)")
	say(".PP\nThe full manual is in \\fIshare/doc/perfsnap\\fR, beside the programs' \\fIbin\\fR.")
	close(file)
}

END {
	for (p = 1; p <= pages; p++)
		write_page(p)
}
