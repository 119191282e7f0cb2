-- Ends wrk's output with one line of JSON. Given a content type and a body's file as arguments, it also counts
-- the answers that differ from them; that slows wrk down, since it then has to hand every answer to Lua.
local threads = {}
wrong = 0

function setup(thread)
    table.insert(threads, thread)
end

local function content_type(headers)
    for name, value in pairs(headers) do
        if name:lower() == "content-type" then
            return value
        end
    end
end

function init(args)
    local expected_type, expected_body = args[1], args[2] and assert(io.open(args[2], "rb")):read("*a")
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
