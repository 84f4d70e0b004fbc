// The commands of `perfsnap`. Each takes its own name as argv[0], and returns the exit status.
#pragma once

int convert_command(int argc, char **argv);
int info_command(int argc, char **argv);
int query_command(int argc, char **argv);
int upload_command(int argc, char **argv);
int snapshot_command(int argc, char **argv);
int top_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int nodes_command(int argc, char **argv);
int pause_command(int argc, char **argv);
int resume_command(int argc, char **argv);
int hook_command(int argc, char **argv);
int record_command(int argc, char **argv);
int events_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
