<?php

namespace Yoke\Tests;

/** Responses that end before their script, and Early Hints. */
final class EarlyResponseTest extends ServerTestCase
{
    public function testTheResponseIsCompleteWhileTheScriptGoesOn(): void
    {
        $server = $this->worker('
            ob_start(fn ($text) => strtoupper($text));
            http_response_code(201);
            echo "done";
            $first = $_GET["finish"]();
            gate($_GET["finish"]);
            echo "dropped";
            flush();
            note([$first, $_GET["finish"](), oxphp_stream_start(), oxphp_stream_flush(), headers_send(103), headers_sent()]);
            note([connection_status(), oxphp_request_id(), getallheaders()["Host"]]);');
        foreach (['oxphp_finish_request', 'fastcgi_finish_request'] as $function) {
            $server->folder->write('notes', '');
            $client = $server->connect();
            $response = $client->get("/?finish=$function");
            $client->close();
            $this->assertResponse(201, 'DONE', $response);
            $this->assertSame('4', $response->header('Content-Length'));
            $server->gate($function)->open();
            $this->assertSame(
                [[true, false, false, false, 0, true], [0, $response->header('X-Request-ID'), 'localhost']],
                $server->waitForNotes(2),
            );
        }
    }

    public function testTheBodyAndTheSessionAreStillTheRequestsAfterwards(): void
    {
        $server = $this->worker('
            session_start();
            $input = fopen("php://input", "r");
            $start = $_GET["part"] ? fread($input, 3) : "";
            echo "early";
            fastcgi_finish_request();
            gate(park: true);
            $_SESSION["sums"] = [md5($start . stream_get_contents($input)), md5(file_get_contents("php://input"))];
            note(session_id());');
        $bodies = ['empty' => '', 'small' => 'hello', 'large' => random_bytes(3 << 20), 'begun' => random_bytes(1 << 20)];
        $client = $server->connect();
        foreach ($bodies as $id => $body) {
            $response = $client->request('PUT', '/?part=' . (int) ($id === 'begun'), ['Cookie' => "PHPSESSID=$id"], $body);
            $this->assertResponse(200, 'early', $response);
        }
        $server->gate()->open();
        $server->waitForNotes(4);
        $server->stop();
        foreach ($bodies as $id => $body) {
            $this->assertSame('sums|' . serialize([md5($body), md5($body)]), $server->folder->read("sessions/sess_$id"));
        }
    }

    public function testItEndsAStreamWhichThenOutlivesItsClient(): void
    {
        $server = $this->worker('
            echo "one"; oxphp_stream_flush(); echo "two";
            oxphp_finish_request();
            gate();
            echo str_repeat("x", 1 << 20); flush();
            note(connection_aborted());');
        $this->assertResponse(200, 'onetwo', $server->get());
        $server->gate()->open();
        $this->assertSame([0], $server->waitForNotes());
    }

    public function testAFailureAfterwardsTouchesNoResponse(): void
    {
        $server = $this->worker('
            echo "fine";
            oxphp_finish_request();
            match ($_GET["then"] ?? null) {
                "throw" => throw new Exception("afterwards"),
                "fatal" => eval("function note() {}"),
                "timeout" => set_time_limit(1) && sleep(60),
                null => null,
            };', ini: ['display_errors' => 1]);
        $server->expectLog('afterwards')->expectLog('Cannot redeclare')->expectLog('Request cancelled (timeout)');
        $client = $server->connect();
        foreach (['/?then=throw', '/?then=fatal', '/?then=timeout', '/'] as $target) {
            $this->assertResponse(200, 'fine', $client->get($target));
        }
    }

    public function testItWorksFromCallbacks(): void
    {
        $server = $this->worker('
            $finish = fn () => note(oxphp_finish_request());
            match ($_GET["from"]) {
                "shutdown" => register_shutdown_function($finish),
                "fiber" => (new Fiber($finish))->start(),
                "header" => header_register_callback($finish),
            };
            echo "text";');
        foreach (['shutdown' => 'text', 'fiber' => '', 'header' => ''] as $from => $body) {
            $this->assertResponse(200, $body, $server->get("/?from=$from"));
        }
        $this->assertSame([true, true, true], $server->waitForNotes(3));
    }

    public function testEarlyHintsArriveFirstAndLeaveTheHeadersEditable(): void
    {
        $server = $this->worker('
            header("Link: </a.css>; rel=preload");
            header("X-Hint-Only: yes");
            $sent = headers_send(103);
            gate();
            header_remove("X-Hint-Only");
            header("Link: </b.js>; rel=preload", false);
            headers_send(status: 103);
            echo json_encode([$sent, headers_sent(), http_response_code()]);');
        $client = $server->begin();
        $hint = $client->readHead();
        $this->assertSame([103, '</a.css>; rel=preload', 'yes'], [$hint->status, $hint->header('Link'), $hint->header('X-Hint-Only')]);
        $this->assertNull($hint->header('Content-Length') ?? $hint->header('Transfer-Encoding'));
        $server->gate()->open();
        $response = $client->read();
        $this->assertResponse(200, '[103,false,200]', $response);
        $this->assertSame([103], array_column($response->interim, 'status'));
        $this->assertSame([2, null], [count($response->headerValues('Link')), $response->header('X-Hint-Only')]);
        $this->assertSame([], $server->raw("GET / HTTP/1.0\r\n\r\n")->interim);
    }

    public function testHeadersSendWithOtherStatusesAndAtOtherTimes(): void
    {
        $server = $this->worker('
            match ($_GET["case"]) {
                "final" => print headers_send(404) . headers_sent(),
                "late" => [print "x", print headers_send(103)],
                "failing" => headers_send(103) && throw new Exception("after the hint"),
                "oversized" => [header("Link: " . str_repeat("x", 300000)), $sent = headers_send(103), header_remove(), print $sent],
                "invalid" => array_map(function ($status) {
                    try { headers_send($status); } catch (ValueError) { echo "no"; }
                }, [-1, 100, 101, 1000]),
            };');
        $this->assertResponse(404, '4041', $server->get('/?case=final'));
        $this->assertResponse(200, 'x0', $server->get('/?case=late'));
        $this->assertResponse(200, '0', $server->get('/?case=oversized'));
        $this->assertResponse(200, 'nononono', $server->get('/?case=invalid'));
        $failed = $server->expectLog('after the hint')->get('/?case=failing');
        $this->assertSame([500, 103], [$failed->status, $failed->interim[0]->status]);
    }
}
