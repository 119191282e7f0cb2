<?php

namespace Yoke\Tests;

final class HttpResponseTest extends ServerTestCase
{
    /** Sends as many numbered blocks of 64 KiB as the query asks for. */
    private const BLOCKS = 'for ($i = 0; $i < $_GET["n"]; $i++) echo str_repeat(sprintf("%08d", $i), 8192); note("done");';

    public function testTheServerSetsItsOwnFieldsAndDropsThoseOfTheConnection(): void
    {
        $response = $this->worker('
            foreach (["Date", "Server", "X-Request-ID", "Transfer-Encoding", "Keep-Alive", "Connection", "Own"] as $name) {
                header("$name: script");
            }
            header("Content-Length: 99");
            header("HTTP/1.1 299 Made Up");
            echo oxphp_request_id();
        ')->get();
        $this->assertSame([299, 'Made Up'], [$response->status, $response->reason]);
        $this->assertSame(['Own'], array_column(array_filter($response->headers, fn ($h) => $h[1] === 'script'), 0));
        $this->assertSame(['Yoke', '20'], [$response->header('Server'), $response->header('Content-Length')]);
        $this->assertSame($response->body, $response->header('X-Request-ID'));
        $this->assertEqualsWithDelta(time(), strtotime($response->header('Date')), 60);
    }

    public function testAHeaderThatHttpForbidsIsDropped(): void
    {
        $server = $this->worker('header("Bad Name: 1"); header("Bad-Value: \x01"); echo "ok";');
        $response = $server->expectLog('Dropped a response header', 'WARN', 2)->get();
        $this->assertResponse(200, 'ok', $response);
        $this->assertStringNotContainsString('Bad', $response->head);
    }

    public function testTheScriptCanCloseTheConnection(): void
    {
        $client = $this->worker('header("Connection: close");')->connect();
        $this->assertSame('close', $client->get()->header('Connection'));
        $this->assertSame('', $client->readToClose());
    }

    public function testSomeResponsesHaveNoBody(): void
    {
        $client = $this->worker('http_response_code((int) $_GET["s"]); header("Content-Length: 4"); echo "body";')->connect();
        $this->assertSame('4', $client->request('HEAD', '/?s=200')->header('Content-Length'));
        $this->assertSame('4', $client->get('/?s=304')->header('Content-Length'));
        $this->assertNull($client->get('/?s=204')->header('Content-Length'));
        $this->assertResponse(200, 'body', $client->get('/?s=200'));
    }

    public function testAFlushedResponseIsChunkedOrEndsWithTheConnection(): void
    {
        $server = $this->worker('echo "one"; flush(); gate($_GET["g"]); echo "two";');
        foreach (['1.1' => 'chunked', '1.0' => null] as $version => $coding) {
            $client = $server->connect()->send("GET /?g=$version HTTP/$version\r\nHost: a\r\n\r\n");
            $this->assertSame('one', $client->readUntil('one'));
            $server->gate($version)->open();
            $response = $client->read();
            $this->assertResponse(200, 'onetwo', $response);
            $this->assertSame([$coding, null], [$response->header('Transfer-Encoding'), $response->header('Content-Length')]);
        }
    }

    public function testAFlushedResponseIsHeldToTheScriptsLength(): void
    {
        $server = $this->worker('header("Content-Length: $_GET[n]"); echo "one"; flush(); gate($_GET["n"]); echo "two";');
        $client = $server->connect();
        $begin = function (string $length) use ($server, $client) {
            $response = $client->sendRequest('GET', "/?n=$length")->readHead();
            $server->gate($length)->open();
            return $response;
        };
        foreach (['6' => 'onetwo', '4' => 'onet', '2' => 'on', 'many' => 'onetwo'] as $length => $body) {
            $begin($length);
            $this->assertResponse(200, $body, $client->read());
        }
        $this->assertSame('7', $begin('7')->header('Content-Length'));
        $this->assertSame('onetwo', $client->readToClose());
    }

    public function testEarlyHintsGoToHttp11ClientsOnly(): void
    {
        $server = $this->worker('header("Link: </a.css>"); headers_send(103); echo "ok";');
        $hints = $server->get()->interim;
        $this->assertSame([[103, '</a.css>']], array_map(fn ($hint) => [$hint->status, $hint->header('Link')], $hints));
        $response = $server->raw("GET / HTTP/1.0\r\n\r\n");
        $this->assertSame([[], 'ok'], [$response->interim, $response->body]);
    }

    public function testAClientThatDoesNotReadOccupiesNeitherPhpNorMemory(): void
    {
        $server = $this->worker(self::BLOCKS);
        $before = Proc::residentBytes($server->pid);
        $client = $server->begin('/?n=512');
        $server->waitForNotes();
        $this->assertLessThan(12 << 20, Proc::residentBytes($server->pid) - $before);
        $this->assertBlocks(512, $client->read());
        $this->assertBlocks(1, $client->get('/?n=1'));
    }

    public function testPastTheSpoolsLimitPhpWaitsForTheClient(): void
    {
        $server = $this->worker(self::BLOCKS, env: ['RESPONSE_BUFFER_BYTES' => 1000, 'RESPONSE_SPOOL_MAX_BYTES' => 500000]);
        $client = $server->begin('/?n=512');
        $server->waitForLog('RESPONSE_SPOOL_MAX_BYTES is reached', 'WARN');
        $this->assertSame([], $server->notes());
        $this->assertBlocks(512, $client->read());
    }

    public function testWithoutAPlaceToSpoolPhpWaitsUntilTheClientLeaves(): void
    {
        $server = $this->worker(self::BLOCKS);
        rename("$server->dir/tmp", "$server->dir/gone");
        $client = $server->begin('/?n=512');
        $server->waitForLog('Cannot spool a response', 'WARN');
        $client->close();
        $this->assertBlocks(1, $server->get('/?n=1'));
    }

    public function testAWorkersDeathIsNeverTakenForAResponse(): void
    {
        $server = $this->worker('if ($_GET) { echo "part"; flush(); } gate();')->allowLog('', 'WARN')->allowLog('', 'ERROR');
        $client = $server->begin();
        $server->gate()->waitForArrival();
        posix_kill($server->workerPids()[0], SIGKILL);
        $this->assertResponse(500, '500 PHP Worker Error', $client->read());

        $client->sendRequest('GET', '/?flush')->readUntil('part');
        posix_kill($server->workerPids()[0], SIGKILL);
        $this->assertSame('', $client->readToClose());
        $this->assertSame(2, $server->metric('oxphp_dropped_requests_total'));
    }

    private function assertBlocks(int $count, Response $response): void
    {
        $expected = hash_init('md5');
        for ($i = 0; $i < $count; $i++) {
            hash_update($expected, str_repeat(sprintf('%08d', $i), 8192));
        }
        $this->assertSame([$count << 16, hash_final($expected)], [strlen($response->body), md5($response->body)]);
    }
}
