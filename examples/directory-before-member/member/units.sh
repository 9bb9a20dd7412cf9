#!/bin/sh
# Prints the organisational units of the directory at $1, for the `external` data source.
set -eu

entries=$(ldapsearch -LLL -x -H "$1" -b dc=example,dc=com -s one ou)
printf '{"names": "%s"}\n' "$(echo "$entries" | sed -n 's/^ou: //p' | paste -sd ' ' -)"
