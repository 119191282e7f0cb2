<?php

namespace Yoke\Tests;

final class HttpReportTest extends ServerTestCase
{
    public function testAnIncomingRequestIdIsKeptOnlyIfItIsHarmless(): void
    {
        $server = $this->worker('echo oxphp_request_id();');
        foreach (['Ab-1_2.', str_repeat('a', 64)] as $id) {
            $response = $server->get('/', ['x-request-id' => $id]);
            $this->assertSame([$id, $id], [$response->body, $response->header('X-Request-ID')]);
        }
        foreach ([null, '', 'a b', '"', str_repeat('a', 65)] as $id) {
            $this->assertMatchesRegularExpression('/^[0-9a-f]{20}$/D', $server->get('/', ['X-Request-ID' => $id])->body);
        }
    }

    public function testTheAccessLogHasALineForEachRequest(): void
    {
        $server = $this->worker('http_response_code(201);', env: ['ACCESS_LOG' => 'all']);
        $id = $server->post('/a?secret', 'body', ['User-Agent' => "a\xff\"b"])->header('X-Request-ID');
        $fields = $server->waitForLog('request completed', 'INFO')->fields;
        $this->assertIsInt($fields['duration_us']);
        unset($fields['duration_us'], $fields['message']);
        $this->assertSame(
            ['request_id' => $id, 'method' => 'POST', 'path' => '/a', 'status' => 201, 'remote_ip' => '127.0.0.1', 'user_agent' => "a\u{fffd}\"b"],
            $fields,
        );

        $server->get('/', ['User-Agent' => 'a' . str_repeat('é', 300)]);
        $agent = $server->waitForLog('request completed', count: 2)->fields['user_agent'];
        $this->assertSame('a' . str_repeat('é', 248) . '…(truncated)', $agent);
        $server->get();
        $this->assertArrayNotHasKey('user_agent', $server->waitForLog('request completed', count: 3)->fields);
    }

    public function testTheAccessLogCanBeLimitedToErrors(): void
    {
        $server = $this->worker('', env: ['ACCESS_LOG' => 'error']);
        $server->get();
        $server->raw("nonsense\r\n");
        $this->assertSame(400, $server->waitForLog('request completed')->fields['status']);
    }

    public function testAnEventStreamIsLoggedWhenItBegins(): void
    {
        $server = $this->worker('header("Content-Type: text/event-stream"); echo "a"; flush(); gate();', env: ['ACCESS_LOG' => 'all']);
        $client = $server->expectLog('request completed', times: 1)->begin();
        $this->assertSame(200, $server->waitForLog('request completed')->fields['status']);
        $server->gate()->open();
        $this->assertSame('a', $client->read()->body);
    }

    public function testRequestsAreCounted(): void
    {
        $server = $this->worker('echo "four";');
        $client = $server->connect();
        $client->get();
        $client->request('POST', '/', [], 'abc');
        $client->request('PROPFIND', '/', ['Transfer-Encoding' => 'chunked'], Client::chunked('de'));
        $server->waitForMetric('oxphp_request_duration_us_count', 3);
        $metrics = $server->metrics();
        foreach (['requests_total' => 3, 'request_bytes_total' => 5, 'response_bytes_total' => 12, 'active_connections' => 1, 'pending_requests' => 0] as $name => $value) {
            $this->assertSame($value, $metrics->value("oxphp_$name"), $name);
        }
        foreach (['GET', 'POST', 'OTHER'] as $method) {
            $this->assertSame(1, $metrics->value('oxphp_requests_by_method_total', ['method' => $method]));
        }
        $this->assertSame(3, $metrics->value('oxphp_responses_by_status_total', ['status' => '2xx']));
    }
}
