<?php

namespace Yoke\Tests;

final class HttpRequestTest extends ServerTestCase
{
    private const MIRROR = 'echo $_SERVER["REQUEST_METHOD"], " ", $_SERVER["REQUEST_URI"], " ", file_get_contents("php://input");';

    public function testAConnectionServesOneRequestAfterAnother(): void
    {
        $client = $this->worker(self::MIRROR)->connect();
        $this->assertResponse(200, 'GET /a ', $client->get('/a'));
        $this->assertResponse(200, 'PUT /b body', $client->request('PUT', '/b', [], 'body'));
        $this->assertResponse(200, 'GET /c ', $client->send("\r\n")->get('/c'));
        $this->assertSame('close', $client->get('/', ['Connection' => 'TE, Close'])->header('Connection'));
        $this->assertSame('', $client->readToClose());
    }

    public function testPipelinedRequestsAreAnsweredInOrder(): void
    {
        $client = $this->worker(self::MIRROR, env: ['PHP_WORKERS' => 2])->connect();
        $requests = array_map(fn ($i) => match ($i % 3) {
            0 => Client::format('POST', "/$i", ['Padding' => str_repeat('x', 500)], "body $i"),
            1 => Client::format('POST', "/$i", ['Transfer-Encoding' => 'chunked'], Client::chunked('body ', "$i")),
            2 => Client::format('POST', "/$i", [], "body $i") . "\r\n",
        }, range(0, 399));
        $client->send(implode($requests));
        foreach (array_keys($requests) as $i) {
            $this->assertResponse(200, "POST /$i body $i", $client->read());
        }
    }

    public function testARequestMayArriveByteByByte(): void
    {
        $client = $this->worker(self::MIRROR)->connect();
        $body = "2;name=\"value\"\r\nab\r\n1\r\nc\r\n0\r\nChecksum: 1\r\n\r\n";
        foreach (str_split(Client::format('POST', '/a', ['Transfer-Encoding' => 'chunked'], $body)) as $byte) {
            $client->send($byte);
            usleep(200);
        }
        $this->assertResponse(200, 'POST /a abc', $client->read());
    }

    public function testHttp10KeepsAliveOnlyOnRequest(): void
    {
        $client = $this->worker('echo $_SERVER["SERVER_PROTOCOL"];')->connect();
        $response = $client->send("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n")->read();
        $this->assertSame(['HTTP/1.0', 'keep-alive'], [$response->body, $response->header('Connection')]);
        $this->assertSame('close', $client->send("GET / HTTP/1.0\r\n\r\n")->read()->header('Connection'));
        $this->assertSame('', $client->readToClose());
    }

    public function testTargetsInAbsoluteAndAsteriskForm(): void
    {
        $server = $this->worker('echo $_SERVER["SERVER_NAME"], " ", $_SERVER["REQUEST_URI"];');
        $this->assertResponse(200, 'example.test /a?b', $server->get('http://example.test/a?b'));
        $this->assertResponse(200, 'example.test /?b', $server->get('http://example.test?b'));
        $this->assertResponse(200, 'localhost *', $server->request('OPTIONS', '*'));
    }

    public function testAClientThatExpectsContinueGetsItUnlessItIsRefused(): void
    {
        $server = $this->worker(self::MIRROR, env: ['MAX_BODY_SIZE' => 4]);
        $client = $server->connect()->sendRequest('PUT', '/', ['Expect' => '100-continue', 'Content-Length' => 4]);
        $this->assertSame(100, $client->readHead()->status);
        $this->assertResponse(200, 'PUT / body', $client->send('body')->read());

        $response = $client->request('PUT', '/', ['Expect' => '100-continue', 'Content-Length' => 5]);
        $this->assertResponse(413, '413 Payload Too Large', $response);
        $this->assertSame([], $response->interim);
    }

    public function testBadRequestsAreRefusedAtOnceAndNeverReachPhp(): void
    {
        $server = $this->worker('note(1);', env: ['MAX_BODY_SIZE' => 10, 'MAX_HEADER_BYTES' => 1024]);
        $chunked = fn ($body) => Client::format('POST', '/', ['Transfer-Encoding' => 'chunked'], $body);
        $cases = [
            [400, "\x16\x03\x01\x02"],
            [400, "GET / HTTP/1.1\r\n\r\n"],
            [400, Client::format('GET', '/', ['Name : value'])],
            [400, Client::format('POST', '/', ['Content-Length' => 5, 'Transfer-Encoding' => 'chunked'], "0\r\n\r\n")],
            [400, Client::format('QUERY', '/', [], 'a')],
            [400, $chunked("1\r\nab")],
            [413, Client::format('POST', '/', ['Content-Length' => 11])],
            [413, $chunked("6\r\nabcdef\r\n5\r\nabcde")],
            [414, 'GET /' . str_repeat('a', 1024)],
            [417, Client::format('GET', '/', ['Expect' => 'more'])],
            [431, "GET / HTTP/1.1\r\nName: " . str_repeat('a', 1024)],
            [501, Client::format('CONNECT', 'localhost:1')],
            [501, Client::format('POST', '/', ['Transfer-Encoding' => 'gzip, chunked'])],
            [505, "GET / HTTP/2.0\r\n"],
        ];
        foreach ($cases as [$status, $bytes]) {
            $client = $server->connect()->send($bytes);
            $response = $client->read();
            $this->assertSame([$status, 'close'], [$response->status, $response->header('Connection')], Client::quote($bytes));
            $this->assertSame('', $client->send(Client::format('GET', '/'))->readToClose());
        }
        $this->assertSame(200, $server->post('/', '0123456789')->status);
        $this->assertSame([1], $server->notes());
    }

    public function testARefusalSurvivesTheBodyThatIsStillComing(): void
    {
        $client = $this->worker('', env: ['MAX_BODY_SIZE' => 10])->connect();
        $request = Client::format('POST', '/', [], str_repeat('x', 16 << 20));
        $this->assertSame(strlen($request), fwrite($client->socket, $request));
        $this->assertSame(413, $client->read()->status);
    }

    public function testBodiesOfEverySizeArriveIntact(): void
    {
        $client = $this->worker('echo md5_file("php://input");')->connect();
        foreach ([0, 1, 65535, 65537, 131000, 131072, 1000003] as $size) {
            $body = substr(implode(',', range(0, intdiv($size, 2))), 0, $size);
            $chunks = Client::chunked(...array_filter(str_split($body, 7001), 'strlen'));
            $this->assertSame(md5($body), $client->request('PUT', '/', [], $body)->body);
            $this->assertSame(md5($body), $client->request('PUT', '/', ['Transfer-Encoding' => 'chunked'], $chunks)->body);
            $this->assertSame(md5($body), $client->request('PUT', '/', ['Large' => str_repeat('x', 65000)], $body)->body);
        }
    }

    public function testALargeUploadDoesNotStayInMemory(): void
    {
        $server = $this->worker('gate(); echo md5_file("php://input");');
        $before = Proc::residentBytes($server->pid);
        $body = str_repeat(random_bytes(1021), 32 << 10);
        $client = $server->connect()->sendRequest('PUT', '/', [], $body);
        $server->gate()->waitForArrival();
        $this->assertLessThan(8 << 20, Proc::residentBytes($server->pid) - $before);
        $this->assertSame([], glob("$server->dir/tmp/yoke-spool*"));
        $server->gate()->open();
        $this->assertResponse(200, md5($body), $client->read());
    }

    public function testAnUnfinishedUploadOccupiesNoWorker(): void
    {
        $server = $this->worker('note($_SERVER["REQUEST_URI"]);');
        $upload = $server->connect()->sendRequest('PUT', '/upload', ['Content-Length' => 300000], str_repeat('x', 200000));
        $this->assertSame(200, $server->get('/other')->status);
        $upload->close();
        $server->waitForMetric('oxphp_request_cancelled_total', 1, ['reason' => 'client_abort']);
        $this->assertSame(['/other'], $server->notes());
    }

    public function testABodyThatCannotBeStoredFailsAlone(): void
    {
        $server = $this->worker(self::MIRROR)->expectLog('Cannot store a request body', 'WARN');
        rename("$server->dir/tmp", "$server->dir/gone");
        $chunks = Client::chunked(str_repeat('x', 200000));
        $this->assertSame(503, $server->request('POST', '/', ['Transfer-Encoding' => 'chunked'], $chunks)->status);
        $this->assertResponse(200, 'POST / small', $server->post('/', 'small'));
    }
}
