<?php

// The routes with a session. FrameworkCase describes them.

use App\Models\Note;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\Auth;
use Illuminate\Support\Facades\DB;
use Illuminate\Support\Facades\Route;

Route::view('/login', 'login');

Route::post('/login', function (Request $request) {
    abort_unless(Auth::attempt($request->only('name', 'password')), 403);
    $request->session()->regenerate();
    return redirect('/me');
});

Route::get('/me', fn () => ['user' => Auth::user()?->name, 'draft' => session('draft'), 'flash' => session('notice')]);

Route::post('/draft', function (Request $request) {
    session(['draft' => $request->input('text')]);
    return redirect('/me')->with('notice', 'Saved ' . $request->input('text'));
});

Route::get('/notes', function (Request $request) {
    $author = Auth::user()->name;
    if ($request->has('add')) {
        Note::create(['author' => $author, 'text' => $request->query('add')]);
    }
    return Note::where('author', $author)->orderBy('id')->pluck('text');
});

Route::get('/abandon', function () {
    DB::beginTransaction();
    Note::create(['author' => Auth::user()->name, 'text' => 'abandoned']);
    abort(403);
});

Route::get('/end/{how}', fn (string $how) => end_badly($how, Auth::user()?->name));

Route::get('/park', function () {
    Auth::user();
    gate(park: true);
    return json_encode(Auth::user()?->name);
});
