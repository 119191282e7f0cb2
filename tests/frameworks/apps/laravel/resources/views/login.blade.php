<form method="post"><input name="_token" value="{{ csrf_token() }}"></form>
