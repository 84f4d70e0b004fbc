# Writes completions for bash, zsh and fish from the pages that read.awk has read.

# The words that a flag takes, with spaces between them: from "auto|dwarf|fp", or from a help that
# starts "folded, top or pprof".
function choices(p, i,    parts, count, k, list) {
	if (value[p, i] ~ /^[A-Z]+$/ && match(help[p, i], /^[a-z]+(, [a-z-]+)+ or [a-z-]+/)) {
		list = substr(help[p, i], 1, RLENGTH)
		gsub(/, | or /, " ", list)
		return list
	}
	count = split(value[p, i], parts, "|")
	for (k = 1; count > 1 && k <= count; k++)
		if (parts[k] ~ /^[a-z]/)
			list = list " " parts[k]
	return trim(list)
}

function kind(p, i) {
	return value[p, i] == "" ? "none" : value[p, i] == "DIR" ? "folder" : \
	       value[p, i] ~ /^(FILE|PATH)$/ ? "file" : choices(p, i) ? "choice" : "text"
}

# Its first clause, fit for single quotes in zsh and fish.
function brief(text) {
	sub(/ \(default.*|[;:] .*/, "", text)
	gsub(/[][\\`:]/, "", text)
	gsub(/'/, "'\"'\"'", text)
	return text
}

function say(text) {
	print text > file
}

function write_bash(    p, i, names, options) {
	file = folder "/bash"
	say(handler "() {\n\tlocal word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD - 1]} flags=")
	say("\tlocal how=(" (daemon ? "-W ''" : "-f") ") page=" (pages > 1 ? "${COMP_WORDS[1]}" : ""))
	say("\t[[ $last == = ]] && last=${COMP_WORDS[COMP_CWORD - 2]}\n\t[[ $word == = ]] && word=")
	say("\t((COMP_CWORD > 1)) || page=\n\tcase $page in")
	for (p = 2; p <= pages; p++)
		names = names " " command[p]
	for (p = 1; p <= pages; p++) {
		options = "--help --version"
		say("\t'" command[p] "')\n\t\tcase $last in")
		for (i = 1; i <= flags[p]; i++) {
			options = options " --" flag[p, i]
			if (kind(p, i) != "none")
				say("\t\t--" flag[p, i] (letter[p, i] ? " | -" letter[p, i] : "") ") how=(" \
				    (kind(p, i) == "file" ? "-f" : kind(p, i) == "folder" ? "-d" : \
				     "-W '" choices(p, i) "'") ") ;;")
		}
		if (p == 1 && pages > 1)
			say("\t\t*) how=(-W '" trim(names) "') ;;")
		else if (usage[p, 1] ~ / start\|stop /)
			say("\t\thook | *-hook) how=(-W 'start stop') ;;")
		say("\t\tesac\n\t\tflags='" options "'\n\t\t;;")
	}
	say("\tesac\n\t[[ $word == -* ]] && how=(-W \"$flags\")")
	say("\t[[ ${how[0]} == -W ]] || compopt -o filenames 2>/dev/null")
	say("\tmapfile -t COMPREPLY < <(compgen \"${how[@]}\" -- \"$word\")\n}")
	say("complete -F " handler " " program)
}

function write_zsh(    p, i, rest) {
	file = folder "/zsh"
	say("#compdef " program "\nlocal page")
	if (pages > 1) {
		say("if ((CURRENT == 2)); then\n\tlocal -a names=(")
		for (p = 2; p <= pages; p++)
			say("\t\t'" command[p] ":" brief(summary[command[p]]) "'")
		say("\t)\n\t_describe command names\n\treturn\nfi")
		say("page=$words[2]\nshift words\n((CURRENT--))")
	}
	say("case $page in")
	for (p = pages > 1 ? 2 : 1; p <= pages; p++) {
		say("'" command[p] "') _arguments --help --version \\")
		for (i = 1; i <= flags[p]; i++) {
			rest = "[" brief(help[p, i]) "]" (kind(p, i) == "none" ? "" : ":" brief(value[p, i]) ":" \
			       (kind(p, i) == "file" ? "_files" : kind(p, i) == "folder" ? "_files -/" : \
				kind(p, i) == "choice" ? "(" choices(p, i) ")" : " "))
			say("\t'*--" flag[p, i] (kind(p, i) == "none" ? "" : "=") rest "' \\")
			if (letter[p, i])
				say("\t'-" letter[p, i] rest "' \\")
		}
		say(daemon ? "\t;;" : "\t'*:file:_files' ;;")
	}
	say("esac")
}

function write_fish(    p, i, start, names) {
	file = folder "/fish"
	say("complete -c " program (daemon ? " -f" : "") " -l help")
	say("complete -c " program " -l version")
	for (p = 1; p <= pages; p++) {
		start = "complete -c " program
		if (command[p]) {
			say(start " -n __fish_use_subcommand -f -a " command[p] " -d '" brief(summary[command[p]]) "'")
			start = start " -n '__fish_seen_subcommand_from " command[p] "'"
		}
		for (i = 1; i <= flags[p]; i++) {
			names = start " -l " flag[p, i] (letter[p, i] ? " -s " letter[p, i] : "")
			say(names (kind(p, i) == "none" ? "" : kind(p, i) ~ /file|folder/ ? " -r -F" : " -x") \
			    " -d '" brief(help[p, i]) "'")
			if (kind(p, i) == "choice")
				say(names " -x -a '" choices(p, i) "'")
		}
	}
}

END {
	daemon = program ~ /-(agent|collector)$/
	handler = "_" program
	gsub(/-/, "_", handler)
	write_bash()
	write_zsh()
	write_fish()
}
