-- Ends wrk's output with one line of JSON. The first argument is a file, which is posted unless it is empty.
-- Given also a content type and a body's file, it counts the answers that differ from them; that slows wrk down,
-- since it then has to hand every answer to Lua.

local threads = {}
wrong = 0

function setup(thread)
    table.insert(threads, thread)
end

local function content_type(headers)
    for name, value in pairs(headers) do
        if name:lower() == "content-type" then
            return value:lower()
        end
    end
end

local function read(path)
    local file = assert(io.open(path, "rb"))
    local content = file:read("*a")
    file:close()
    return content
end

function init(args)
    local payload, expected_type, expected_body = read(args[1]), args[2] and args[2]:lower(), args[3] and read(args[3])
    if payload ~= "" then
        wrk.method, wrk.body = "POST", payload
    end
    if expected_body then
        response = function(status, headers, body)
            if status ~= 200 or body ~= expected_body or content_type(headers) ~= expected_type then
                wrong = wrong + 1
            end
        end
    end
end

function done(summary, latency)
    local errors, mismatches = summary.errors, 0
    for _, thread in ipairs(threads) do
        mismatches = mismatches + thread:get("wrong")
    end
    print(string.format(
        '{"requests":%d,"bytes":%d,"duration":%d,"p50":%d,"p99":%d,"errors":' ..
        '{"connect":%d,"read":%d,"write":%d,"timeout":%d,"status":%d,"wrong answer":%d}}',
        summary.requests, summary.bytes, summary.duration, latency:percentile(50), latency:percentile(99),
        errors.connect, errors.read, errors.write, errors.timeout, errors.status, mismatches))
end
