# Given files as src/FOLDER/..., fails unless each includes only its own folder and those of a lower rank.
# Only the engine includes its own headers, or PHP's.
BEGIN {
    rank["base"] = 1; rank["config"] = 2; rank["channel"] = 3; rank["engine"] = 4; rank["http"] = 5
    rank["gateway"] = 6; rank["supervisor"] = 6; rank["cli"] = 7
}

function refuse(why) {
    print FILENAME ":" FNR ": " why
    failed = 1
}

FNR == 1 {
    split(FILENAME, path, "/"); own = path[2]
    if (!(own in rank)) refuse("src/" own " has no rank in scripts/lib/layers.awk")
}

own in rank && /^[ \t]*#[ \t]*include/ {
    split($0, quoted, /["<>]/); header = quoted[2]
    split(header, parts, "/"); other = parts[1]
    # Any other spelling would hide which folder is meant.
    if (header == "" || header ~ /^\/|(^|\/)\.\.?\// || (index($0, "\"" header "\"") && !(other in rank)))
        refuse("name the header by its path from src/, or a library's in angle brackets")
    else if (other != own && other in rank && (other == "engine" || rank[other] >= rank[own]))
        refuse(own " may not include " header)
    else if (own != "engine" && header ~ /^(php|zend|SAPI|TSRM|Zend\/|main\/|ext\/|sapi\/)/)
        refuse("only the engine may include " header)
}

END { exit failed }
