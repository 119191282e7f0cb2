<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Lasting socket streams whose protocol Yoke does not know. The test is the server, on a Unix socket, which has no delay. */
final class RawStreamTest extends ServerTestCase
{
    private const RECYCLE = 'Worker scheduled for recycling';
    private const ASK = 'fwrite($s, "ask\n"); echo fgets($s);';
    private const PING = "*1\r\n$4\r\nPING\r\n";

    private Folder $folder;
    /** @var resource */
    private $listener;
    /** @var resource[] */
    private array $peers = [];

    /** name => [what a request does after a whole exchange, what it is sent meanwhile] */
    public static function unreadReplies(): array
    {
        return [
            'none read' => ['fwrite($s, "one\n"); note(1); gate();', ''],
            'the rest in the buffer' => ['fwrite($s, "one\ntwo\n"); note(1); gate(); fgets($s);', "1\n2\n"],
            'the rest in the socket' => [
                'stream_set_read_buffer($s, 0); fwrite($s, "one\ntwo\n"); note(1); gate(); fread($s, 2);',
                "1\n2\n",
            ],
            'the second of Redis to come' => [self::pings(2) . 'note(1); gate(); fgets($s);', "+PONG\r\n"],
            'a part of one of Redis to come' => [
                self::pings(1) . 'note(1); gate(); fread($s, 100);',
                "*2\r\n$4\r\n\r\n\r\n\r\n",
            ],
        ];
    }

    /** @dataProvider unreadReplies */
    #[DataProvider('unreadReplies')]
    public function testAReplyThatARequestLeftIsNotTheNextOnes(string $code, string $sent): void
    {
        $server = $this->application($code);
        $this->assertAnswered($server);
        $leaving = $server->expectLog(self::RECYCLE, times: 1)->begin('/leave');
        $server->waitForNotes();
        fwrite($this->peers[0], $sent);
        $server->gate()->open();
        $this->assertResponse(200, '', $leaving->read());
        $this->accept();
        $this->assertAnswered($server);
    }

    /** @dataProvider unreadReplies */
    #[DataProvider('unreadReplies')]
    public function testAPoolDropsSuchAStreamWithoutARecycle(string $code, string $sent): void
    {
        foreach (['connect(...)' => '', 'fn () => (object) ["s" => connect()]' => '->s'] as $factory => $inside) {
            $server = $this->application($code, "\$pool = new Yoke\\Pool($factory, 1);", "\$s = \$pool->get()$inside;");
            $this->assertAnswered($server, connects: true);
            $leaving = $server->begin('/leave');
            $server->waitForNotes();
            fwrite(end($this->peers), $sent);
            $server->gate()->open();
            $leaving->read();
            $this->assertAnswered($server, connects: true);
        }
    }

    public static function pipelines(): array
    {
        return [
            'two writes' => ['fwrite($s, "one\n"); fwrite($s, "two\n");'],
            'one write to Redis' => [self::pings(2)],
        ];
    }

    /** @dataProvider pipelines */
    #[DataProvider('pipelines')]
    public function testASleepBetweenTwoRepliesKeepsTheStream(string $writes): void
    {
        $server = $this->application("$writes note(1); echo fgets(\$s); gate(park: true); echo fgets(\$s);");
        $sleeping = $server->begin('/leave');
        $server->waitForNotes();
        fwrite($this->peers[0], "+1\r\n");
        $server->gate()->waitForArrival();
        $next = $server->begin('/ask?note');
        $server->waitForNotes(2);
        fwrite($this->peers[0], "+2\r\n");
        $server->gate()->open();
        $this->assertSame("+1\r\n+2\r\n", $sleeping->read()->body);
        $this->answer();
        $this->assertSame("own\n", $next->read()->body);
    }

    public function testAReplyThatComesAfterItsRequestHasEndedIsNotRead(): void
    {
        $server = $this->application('fwrite($s, "one\n"); fwrite($s, "two\n"); fgets($s);');
        fwrite($this->peers[0], "1\n");
        $server->get('/leave');
        // It was one question in two pieces.
        $this->assertAnswered($server);

        fwrite($this->peers[0], "1\n");
        $server->get('/leave');
        fwrite($this->peers[0], "2\n");
        $server->expectLog(self::RECYCLE, times: 1);
        $this->assertSame('', $server->get('/ask?quietly')->body);
        $this->accept();
        $this->assertAnswered($server);
    }

    public function testARequestThatFailsBetweenTwoRepliesCutsTheExchangeShort(): void
    {
        $server = $this->application('fwrite($s, "one\n"); fwrite($s, "two\n"); fgets($s); throw new Error("oops");');
        fwrite($this->peers[0], "1\n");
        $server->expectLog('oops', 'ERROR')->expectLog(self::RECYCLE, times: 1)->get('/leave');
        $this->accept();
        $this->assertAnswered($server);
    }

    public function testAStreamThatIsOnlyWrittenToIsKeptUntilSomeoneReadsIt(): void
    {
        $server = $this->application('fwrite($s, "line\n");');
        array_map($server->get(...), ['/leave', '/leave', '/leave']);
        $this->assertSame("line\nline\nline\n", stream_get_contents($this->peers[0], 15));
        $this->assertSame(1, $server->metric('oxphp_workers_spawned_total'));

        fwrite($this->peers[0], "a reply after all\n");
        $server->expectLog(self::RECYCLE, times: 1)->expectLog('middle of an exchange on it', 'ERROR');
        $this->assertSame(500, $server->get('/ask')->status);
        $this->accept();
        $this->assertAnswered($server);
    }

    public function testRedisRepliesOfEveryKindAreCountedInPiecesOfAnySize(): void
    {
        $replies = [
            "+OK\r\n", "-ERR no 5\r\n", ":-12\r\n", "$-1\r\n", "*-1\r\n", "*0\r\n", "$0\r\n\r\n", "$5\r\n*2\r\n\n\r\n",
            "*2\r\n*1\r\n:1\r\n$1\r\nx\r\n", "%1\r\n+a\r\n~2\r\n_\r\n#t\r\n", "|1\r\n+a\r\n:1\r\n=5\r\ntxt:a\r\n",
        ];
        $all = implode($replies);
        $server = $this->application(
            self::pings(count($replies)) . 'for ($left = (int) $_GET["bytes"]; $left > 0;) $left -= strlen(fread($s, min($left, (int) $_GET["piece"])));',
        );
        foreach ([1, 2, 7, 1000] as $piece) {
            fwrite($this->peers[0], $all);
            $server->get("/leave?piece=$piece&bytes=" . strlen($all));
        }
        $this->assertAnswered($server);

        fwrite($this->peers[0], substr($all, 0, -1));
        $server->expectLog(self::RECYCLE, times: 1)->get('/leave?piece=7&bytes=' . (strlen($all) - 1));
        $this->accept();
        $this->assertAnswered($server);
    }

    private static function pings(int $count): string
    {
        return 'fwrite($s, ' . var_export(str_repeat(self::PING, $count), true) . ');';
    }

    private function application(string $leave, string $boot = '$s = connect();', string $borrow = ''): Server
    {
        $this->folder = new Folder();
        $address = "unix://{$this->folder->path}/peer";
        $this->listener = stream_socket_server($address);
        chmod("{$this->folder->path}/peer", 0666);
        $server = $this->worker(
            "$borrow if (str_starts_with(\$_SERVER['REQUEST_URI'], '/leave')) { $leave return; }
             isset(\$_GET['note']) && note(2); isset(\$_GET['quietly']) && error_reporting(0);" . self::ASK,
            "function connect() { return stream_socket_client('$address'); } $boot",
        )->allowDescriptors(1);
        if ($borrow === '') {
            $this->accept();
        }
        return $server;
    }

    private function accept(): void
    {
        $this->peers[] = stream_socket_accept($this->listener, Wait::limit());
    }

    private function answer(): void
    {
        do {
            $line = fgets(end($this->peers));
            $this->assertIsString($line);
        } while ($line !== "ask\n");
        fwrite(end($this->peers), "own\n");
    }

    private function assertAnswered(Server $server, bool $connects = false): void
    {
        $client = $server->begin('/ask');
        if ($connects) {
            $this->accept();
        }
        $this->answer();
        $this->assertResponse(200, "own\n", $client->read());
    }
}
